#include "grammar/regex.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <span>

#include "grammar/regex_parser.h"

namespace rung {
namespace {

using Kind = RegexNode::Kind;

constexpr std::size_t kMaxNodes = 100'000;
/// Of positions in all the sets that become states. It bounds the time and the memory.
constexpr std::size_t kMaxPositions = 2'000'000;

/// A nondeterministic automaton, built from its end backwards.
class Nfa {
 public:
  /// A match may have any text before it if `skips_start`, and after it if `skips_end`.
  Nfa(std::span<const RegexNode> sequence, bool skips_start, bool skips_end) {
    end_ = add({});
    if (skips_end) {
      nodes_[end_] = {.characters = &anything_, .next = {end_}};
    }
    start_ = build_sequence(sequence, end_);
    if (skips_start) {
      const int match = start_;
      start_ = add({});
      const int skip = add({.characters = &anything_, .next = {start_}});
      nodes_[start_].next = {match, skip};
    }
  }

  Nfa(const Nfa&) = delete;
  Nfa& operator=(const Nfa&) = delete;

  Automaton determinise();

 private:
  using Positions = std::vector<int>;

  struct Node {
    const CharacterSet* characters = nullptr;  // null: `next` is reached without reading
    bool needs_start = false;
    bool needs_end = false;
    std::vector<int> next;
  };

  int add(Node node) {
    if (nodes_.size() == kMaxNodes) {
      throw AutomatonError("its repeats are too large");
    }
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  int build_sequence(std::span<const RegexNode> sequence, int next) {
    for (auto node = sequence.rbegin(); node != sequence.rend(); ++node) {
      next = build(*node, next);
    }
    return next;
  }

  int build(const RegexNode& node, int next);
  int build_repeat(const RegexNode& node, int next);
  Positions follow_free_steps(Positions open, bool is_at_start, bool is_at_end);
  std::vector<char32_t> find_boundaries(const Positions& positions) const;

  CharacterSet anything_ = CharacterSet::all();
  std::vector<Node> nodes_;
  int start_ = 0;
  int end_ = 0;
  std::size_t positions_seen_ = 0;
};

int Nfa::build(const RegexNode& node, int next) {
  switch (node.kind) {
    case Kind::kCharacter:
      return add({.characters = &node.characters, .next = {next}});
    case Kind::kSequence:
      return build_sequence(node.children, next);
    case Kind::kChoice: {
      Node fork;
      for (const RegexNode& child : node.children) {
        fork.next.push_back(build(child, next));
      }
      return add(std::move(fork));
    }
    case Kind::kRepeat:
      return build_repeat(node, next);
    case Kind::kStart:
      return add({.needs_start = true, .next = {next}});
    case Kind::kEnd:
      return add({.needs_end = true, .next = {next}});
    case Kind::kAhead:
    case Kind::kNotAhead:
      break;
  }
  throw AutomatonError("lookahead is supported only at the very start");
}

int Nfa::build_repeat(const RegexNode& node, int next) {
  const RegexNode& body = node.children.front();
  int entry = next;
  if (node.most) {
    for (int count = node.least; count < *node.most; ++count) {
      entry = add({.next = {build(body, entry), next}});
    }
  } else {
    entry = add({});
    const int again = build(body, entry);
    nodes_[entry].next = {again, next};
  }
  for (int count = 0; count < node.least; ++count) {
    entry = build(body, entry);
  }
  return entry;
}

/// Keeps only the positions that wait for a character or for the end.
Nfa::Positions Nfa::follow_free_steps(Positions open, bool is_at_start, bool is_at_end) {
  std::set<int> seen;
  Positions waiting;
  while (!open.empty()) {
    const int position = open.back();
    open.pop_back();
    if (!seen.insert(position).second) {
      continue;
    }
    const Node& node = nodes_[position];
    if (position == end_ && node.characters != nullptr) {
      return {end_};  // it has matched, whatever follows
    }
    if (position == end_ || node.characters != nullptr || (node.needs_end && !is_at_end)) {
      waiting.push_back(position);
    } else if (!node.needs_start || is_at_start) {
      open.insert(open.end(), node.next.begin(), node.next.end());
    }
  }
  positions_seen_ += seen.size();
  if (positions_seen_ > kMaxPositions) {
    throw AutomatonError("it is too ambiguous");
  }
  std::ranges::sort(waiting);
  return waiting;
}

/// Between two neighbouring boundaries, all characters lead to the same positions.
std::vector<char32_t> Nfa::find_boundaries(const Positions& positions) const {
  std::set<const CharacterSet*> sets;
  std::set<char32_t> boundaries;
  for (const int position : positions) {
    const CharacterSet* characters = nodes_[position].characters;
    if (characters != nullptr && sets.insert(characters).second) {
      for (const auto [first, last] : characters->ranges()) {
        boundaries.insert({first, last + 1});
      }
    }
  }
  return {boundaries.begin(), boundaries.end()};
}

Automaton Nfa::determinise() {
  // The first is never shared, since `^` holds only there.
  // A deque, since it grows while one of its sets is being read.
  std::deque<Positions> sets = {follow_free_steps({start_}, true, false)};
  std::map<Positions, int> numbers;
  std::map<Positions, int> numbers_before_free_steps;
  const auto number_of = [&](const Positions& stepped) {
    const auto [shortcut, is_unseen] = numbers_before_free_steps.emplace(stepped, 0);
    if (is_unseen) {
      positions_seen_ += stepped.size();
      const auto [entry, is_new] =
          numbers.emplace(follow_free_steps(stepped, false, false), sets.size());
      if (is_new) {
        sets.push_back(entry->first);
      }
      shortcut->second = entry->second;
    }
    return shortcut->second;
  };

  std::vector<Automaton::State> states;
  while (states.size() < sets.size()) {
    Automaton::check_size(sets.size());
    const Positions& positions = sets[states.size()];
    const Positions at_end = follow_free_steps(positions, states.empty(), true);
    Automaton::State state = {.accepts = std::ranges::binary_search(at_end, end_)};
    const std::vector<char32_t> boundaries = find_boundaries(positions);
    for (std::size_t index = 0; index + 1 < boundaries.size(); ++index) {
      Positions stepped;
      for (const int position : positions) {
        const Node& node = nodes_[position];
        if (node.characters != nullptr && node.characters->contains(boundaries[index])) {
          stepped.push_back(node.next.front());
        }
      }
      if (!stepped.empty()) {
        state.edges.push_back({boundaries[index], boundaries[index + 1] - 1, number_of(stepped)});
      }
    }
    states.push_back(std::move(state));
  }
  return Automaton(std::move(states));
}

bool is_lookahead(const RegexNode& node) {
  return node.kind == Kind::kAhead || node.kind == Kind::kNotAhead;
}

/// A lookahead at the very start is one more condition on the whole string.
Automaton compile(const RegexNode& root, bool is_search) {
  std::span<const RegexNode> sequence = root.children.front().children;
  const bool is_anchored = !sequence.empty() && sequence.front().kind == Kind::kStart;
  if (root.children.size() > 1 || (is_search && !is_anchored)) {
    return Nfa({&root, 1}, is_search, is_search).determinise();
  }
  sequence = sequence.subspan(is_anchored ? 1 : 0);
  const auto rest = std::ranges::find_if_not(sequence, is_lookahead);
  Automaton result = Nfa({rest, sequence.end()}, false, is_search).determinise();
  for (const RegexNode& lookahead : std::span(sequence.begin(), rest)) {
    const Automaton ahead = Nfa(lookahead.children, false, true).determinise();
    result = result & (lookahead.kind == Kind::kAhead ? ahead : ~ahead);
  }
  return result;
}

}  // namespace

Automaton match_whole(std::string_view pattern) {
  return compile(parse_regex(pattern, Reading::kNarrow), false);
}

Automaton match_anywhere(std::string_view pattern, Reading reading) {
  return compile(parse_regex(pattern, reading), true);
}

}  // namespace rung
