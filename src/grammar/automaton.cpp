#include "grammar/automaton.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/utf8.h"
#include "grammar/time_limit.h"

namespace rung {
namespace {

using State = Automaton::State;
using Edge = Automaton::Edge;
constexpr int kDead = Automaton::kDead;

/// Gives each state its own number, or kDead if it cannot reach an accepting state.
std::vector<int> number_live_states(const std::vector<State>& states) {
  std::vector<std::vector<int>> sources(states.size());
  std::vector<int> numbers(states.size(), kDead);
  std::vector<int> found;
  for (int state = 0; std::cmp_less(state, states.size()); ++state) {
    for (const Edge& edge : states[state].edges) {
      sources[edge.target].push_back(state);
    }
    if (states[state].accepts) {
      numbers[state] = state;
      found.push_back(state);
    }
  }
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const int source : sources[found[next]]) {
      if (std::exchange(numbers[source], source) == kDead) {
        found.push_back(source);
      }
    }
  }
  return numbers;
}

template <typename Rename>
State with_targets(const State& state, const Rename& rename) {
  State renamed = {.accepts = state.accepts};
  for (const Edge& edge : state.edges) {
    const int target = rename(edge.target);
    if (target == kDead) {
      continue;
    }
    if (!renamed.edges.empty() && renamed.edges.back().target == target &&
        renamed.edges.back().last + 1 == edge.first) {
      renamed.edges.back().last = edge.last;
    } else {
      renamed.edges.push_back({edge.first, edge.last, target});
    }
  }
  return renamed;
}

/// States are made in the order in which they are reached, so one pass from the last merges whole
/// tails. That is not always minimal, but unlike partition refinement it is quick on long chains.
void merge_alike(const std::vector<State>& states, std::vector<int>& numbers) {
  constexpr int kItself = -2;
  std::map<State, int> known;
  for (int state = static_cast<int>(states.size()) - 1; state >= 0; --state) {
    if (numbers[state] != kDead) {
      State signature = with_targets(
          states[state], [&](int target) { return target == state ? kItself : numbers[target]; });
      numbers[state] = known.emplace(std::move(signature), state).first->second;
    }
  }
}

}  // namespace

Automaton::Automaton(std::vector<State> states) {
  stop_if_abandoned();
  std::vector<int> numbers = number_live_states(states);
  if (states.empty() || numbers[0] == kDead) {
    return;
  }
  merge_alike(states, numbers);

  std::vector<int> order = {numbers[0]};
  std::vector<int> positions(states.size(), kDead);
  positions[numbers[0]] = 0;
  const auto position_of = [&](int target) {
    const int state = numbers[target];
    if (state != kDead && positions[state] == kDead) {
      positions[state] = static_cast<int>(order.size());
      order.push_back(state);
    }
    return state == kDead ? kDead : positions[state];
  };
  while (states_.size() < order.size()) {
    states_.push_back(with_targets(states[order[states_.size()]], position_of));
  }
}

Automaton Automaton::of_words(const std::vector<std::string>& words) {
  std::vector<State> states(1);
  for (std::string_view word : words) {
    int state = 0;
    for (; !word.empty(); word.remove_prefix(decode_utf8(word).length)) {
      const char32_t character = decode_utf8(word).code_point;
      std::vector<Edge>& edges = states[state].edges;
      const auto place = std::ranges::lower_bound(edges, character, {}, &Edge::first);
      if (place != edges.end() && place->first == character) {
        state = place->target;
      } else {
        state = static_cast<int>(states.size());
        edges.insert(place, {character, character, state});
        states.emplace_back();
      }
    }
    states[state].accepts = true;
  }
  return Automaton(std::move(states));
}

Automaton Automaton::of_length(std::size_t least, std::optional<std::size_t> most) {
  const std::size_t last = most.value_or(least);
  check_size(last);
  std::vector<State> states(last + 1);
  for (std::size_t length = 0; length <= last; ++length) {
    states[length].accepts = length >= least;
    if (length < last || !most) {
      states[length].edges = {{0, kLastCodePoint, static_cast<int>(std::min(length + 1, last))}};
    }
  }
  return Automaton(std::move(states));
}

void Automaton::check_size(std::size_t states) {
  stop_if_abandoned();
  if (states > kMaxStates) {
    throw AutomatonError(fmt::format("it needs more than {} states", kMaxStates));
  }
}

Automaton Automaton::operator&(const Automaton& other) const {
  if (is_empty() || other.is_empty()) {
    return {};
  }
  std::vector<std::pair<int, int>> pairs = {{0, 0}};
  std::map<std::pair<int, int>, int> numbers = {{{0, 0}, 0}};
  std::vector<State> product;
  while (product.size() < pairs.size()) {
    check_size(pairs.size());
    const State& left = states_[pairs[product.size()].first];
    const State& right = other.states_[pairs[product.size()].second];
    State& state = product.emplace_back(State{.accepts = left.accepts && right.accepts});
    auto ours = left.edges.begin();
    auto theirs = right.edges.begin();
    while (ours != left.edges.end() && theirs != right.edges.end()) {
      const char32_t first = std::max(ours->first, theirs->first);
      const char32_t last = std::min(ours->last, theirs->last);
      if (first <= last) {
        const auto [entry, is_new] =
            numbers.emplace(std::pair(ours->target, theirs->target), pairs.size());
        if (is_new) {
          pairs.push_back(entry->first);
        }
        state.edges.push_back({first, last, entry->second});
      }
      ++(ours->last == last ? ours : theirs);
    }
  }
  return Automaton(std::move(product));
}

Automaton Automaton::operator~() const {
  const auto sink = static_cast<int>(states_.size());
  std::vector<State> flipped;
  for (const State& state : states_) {
    State& filled = flipped.emplace_back(State{.accepts = !state.accepts});
    char32_t next = 0;
    const auto fill_up_to = [&](char32_t end) {
      // A gap of surrogates alone would be an edge that no text can take.
      if (next < end && !CharacterSet{{next, end - 1}}.is_empty()) {
        filled.edges.push_back({next, end - 1, sink});
      }
    };
    for (const Edge& edge : state.edges) {
      fill_up_to(edge.first);
      filled.edges.push_back(edge);
      next = edge.last + 1;
    }
    fill_up_to(kLastCodePoint + 1);
  }
  flipped.push_back({.accepts = true, .edges = {{0, kLastCodePoint, sink}}});
  return Automaton(std::move(flipped));
}

int Automaton::step(int state, char32_t character) const {
  if (state == kDead || is_empty()) {
    return kDead;
  }
  const std::vector<Edge>& edges = states_[state].edges;
  const auto edge = std::ranges::lower_bound(edges, character, {}, &Edge::last);
  return edge != edges.end() && edge->first <= character ? edge->target : kDead;
}

int Automaton::walk(std::string_view text) const {
  int state = is_empty() ? kDead : 0;
  for (; !text.empty() && state != kDead; text.remove_prefix(decode_utf8(text).length)) {
    state = step(state, decode_utf8(text).code_point);
  }
  return state;
}

bool Automaton::accepts(std::string_view text) const {
  const int state = walk(text);
  return state != kDead && states_[state].accepts;
}

/// Visits the states in topological order. Those on or after a cycle are never reached.
std::optional<std::size_t> Automaton::deepest_state(bool accepts) const {
  std::vector<int> edges_left(states_.size());
  for (const State& state : states_) {
    for (const Edge& edge : state.edges) {
      ++edges_left[edge.target];
    }
  }
  std::vector<std::size_t> depths(states_.size());
  std::vector<int> ready;
  if (!is_empty() && edges_left[0] == 0) {
    ready.push_back(0);
  }
  for (std::size_t next = 0; next < ready.size(); ++next) {
    const int state = ready[next];
    for (const Edge& edge : states_[state].edges) {
      depths[edge.target] = std::max(depths[edge.target], depths[state] + 1);
      if (--edges_left[edge.target] == 0) {
        ready.push_back(edge.target);
      }
    }
  }
  std::size_t deepest = 0;
  for (std::size_t state = 0; state < states_.size(); ++state) {
    if (states_[state].accepts == accepts) {
      if (edges_left[state] > 0) {
        return std::nullopt;
      }
      deepest = std::max(deepest, depths[state]);
    }
  }
  return deepest;
}

}  // namespace rung
