#include "text/tokenizer/whole_tokens.h"

#include <algorithm>
#include <utility>

namespace rung {
namespace {

/// How many bytes lie between `offset` and the next that is the user's.
std::size_t trusted_bytes_at(std::size_t offset, std::span<const ByteRange> user_ranges) {
  const auto next = std::ranges::upper_bound(user_ranges, offset, {}, &ByteRange::end);
  if (next == user_ranges.end()) {
    return std::string_view::npos;
  }
  return next->begin > offset ? next->begin - offset : 0;
}

}  // namespace

WholeTokens::WholeTokens(const Vocabulary& vocabulary) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const TokenRole role = vocabulary.role_of(token);
    if (role == TokenRole::kAdded || role == TokenRole::kControl) {
      const std::string_view bytes = vocabulary.bytes_of(token);
      entries_.push_back({bytes, token, role == TokenRole::kControl});
      first_bytes_.set(static_cast<unsigned char>(bytes.front()));
    }
  }
  std::ranges::sort(entries_, {},
                    [](const Entry& entry) { return std::pair(entry.bytes, entry.token); });
}

std::optional<WholeTokens::Match> WholeTokens::find(std::string_view text, std::size_t start,
                                                    std::span<const ByteRange> user_ranges) const {
  for (std::size_t offset = start; offset < text.size(); ++offset) {
    if (!first_bytes_[static_cast<unsigned char>(text[offset])]) {
      continue;
    }
    if (const Entry* entry =
            find_longest_prefix(text.substr(offset), trusted_bytes_at(offset, user_ranges))) {
      return Match{.token = entry->token, .range = {offset, offset + entry->bytes.size()}};
    }
  }
  return std::nullopt;
}

const WholeTokens::Entry* WholeTokens::find_longest_prefix(std::string_view text,
                                                           std::size_t trusted_bytes) const {
  const Entry* longest = nullptr;
  std::span<const Entry> candidates = entries_;
  for (std::size_t depth = 0; depth < text.size() && !candidates.empty(); ++depth) {
    const auto byte_at_depth = [depth](const Entry& entry) {
      return static_cast<unsigned char>(entry.bytes[depth]);
    };
    candidates = std::ranges::equal_range(candidates, static_cast<unsigned char>(text[depth]), {},
                                          byte_at_depth);
    // Those that end here sort first.
    while (!candidates.empty() && candidates.front().bytes.size() == depth + 1) {
      if (!candidates.front().is_control || depth < trusted_bytes) {
        longest = &candidates.front();
      }
      candidates = candidates.subspan(1);
    }
  }
  return longest;
}

}  // namespace rung
