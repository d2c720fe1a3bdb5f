#include "engine/draft/lookup_drafter.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace rung {
namespace {

/// The shortest match of each grade.
constexpr std::array<int, kDraftGrades> kGradeLengths = {1, 2, 3, 4, 6, 8, 12, 20};

// These bound the work of a look-up, whatever the length of the text.
constexpr int kLongestMatch = 48;
constexpr int kMaxCandidates = 48;

/// A match of this length is taken to be copying, and not chance.
constexpr int kCopyLength = 4;

/// An edit seldom replaces more tokens than this.
constexpr int kEditReach = 12;

int grade_of(int length) {
  return static_cast<int>(std::ranges::upper_bound(kGradeLengths, length) - kGradeLengths.begin()) -
         1;
}

int matching_length(std::span<const Token> tokens, int source) {
  int length = 0;
  while (length < std::min(source, kLongestMatch) &&
         tokens[source - 1 - length] == tokens[tokens.size() - 1 - length]) {
    ++length;
  }
  return length;
}

}  // namespace

std::size_t LookupDrafter::Index::slot_before(std::span<const Token> tokens, int position) const {
  std::uint64_t hash = 0;
  for (const Token token : tokens.subspan(position - order, order)) {
    hash = (hash + token + 1) * 0x9E3779B97F4A7C15;
  }
  return (hash >> 32) & (latest.size() - 1);
}

void LookupDrafter::Index::add_new_positions(std::span<const Token> tokens) {
  if (latest.size() < tokens.size()) {
    latest.assign(std::bit_ceil(2 * tokens.size()), 0);
    earlier.clear();
  }
  // Position 0 follows nothing, so it ends a chain.
  while (earlier.size() < tokens.size()) {
    const int position = static_cast<int>(earlier.size());
    earlier.push_back(
        position < order ? 0 : std::exchange(latest[slot_before(tokens, position)], position));
  }
}

LookupDrafter::Match LookupDrafter::find_match(std::span<const Token> tokens) const {
  const int end = static_cast<int>(tokens.size());
  Match best;
  const auto consider = [&](int source) {
    if (const int length = matching_length(tokens, source); length > best.length) {
      best = {.source = source, .length = length};
    }
  };
  // Of equal matches the first wins: one near the last copy, or else the latest.
  for (int source = copied_up_to_; source < std::min(copied_up_to_ + kEditReach, end); ++source) {
    consider(source);
  }
  for (const Index& index : indexes_) {
    int source = end >= index.order ? index.latest[index.slot_before(tokens, end)] : 0;
    for (int tried = 0; source > 0 && tried < kMaxCandidates; ++tried) {
      consider(source);
      source = index.earlier[source];
    }
  }
  return best;
}

Draft LookupDrafter::propose(const DraftRequest& request) {
  const std::span<const Token> tokens = request.tokens;
  for (Index& index : indexes_) {
    index.add_new_positions(tokens);
  }
  const Match match = find_match(tokens);
  if (match.length >= kCopyLength) {
    copied_up_to_ = match.source;
  }
  Draft draft;
  for (int count = 0; match.length > 0 && count < request.max_tokens; ++count) {
    // A copy that runs into its own output repeats.
    const std::size_t source = match.source + count;
    const Token token =
        source < tokens.size() ? tokens[source] : draft[source - tokens.size()].token;
    draft.push_back({.token = token, .grade = grade_of(match.length + count)});
  }
  return draft;
}

}  // namespace rung
