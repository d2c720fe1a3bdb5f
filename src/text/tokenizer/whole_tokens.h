// Finds added and control tokens, which are cut out of a text before anything is merged.
#pragma once

#include <bitset>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer/vocabulary.h"

namespace rung {

class WholeTokens {
 public:
  struct Match {
    Token token;
    ByteRange range;
  };

  explicit WholeTokens(const Vocabulary& vocabulary);

  /// The leftmost match at or after `start`, and the longest there. A control token does not match
  /// where it would touch one of `user_ranges`.
  std::optional<Match> find(std::string_view text, std::size_t start,
                            std::span<const ByteRange> user_ranges) const;

 private:
  struct Entry {
    std::string_view bytes;
    Token token;
    bool is_control;
  };

  const Entry* find_longest_prefix(std::string_view text, std::size_t trusted_bytes) const;

  std::vector<Entry> entries_;  // sorted, so that those with one prefix are neighbours
  std::bitset<256> first_bytes_;
};

}  // namespace rung
