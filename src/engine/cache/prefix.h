// The computed start of a list of tokens.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"
#include "model/sequence.h"

namespace rung {

/// The last page may hold more tokens than `length` counts, and different ones.
struct Prefix {
  std::vector<KvPage> pages;
  int length = 0;
};

/// The tokens that belong in page `index`. Past the end there are none.
inline std::span<const Token> tokens_of_page(std::span<const Token> tokens, std::size_t index) {
  const std::span<const Token> rest = tokens.subspan(std::min(index * kPageTokens, tokens.size()));
  return rest.first(std::min<std::size_t>(rest.size(), kPageTokens));
}

inline int common_length(std::span<const Token> left, std::span<const Token> right) {
  return static_cast<int>(std::ranges::mismatch(left, right).in1 - left.begin());
}

}  // namespace rung
