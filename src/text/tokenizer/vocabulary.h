// Every token's bytes, and the way back from bytes to an ordinary token.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/metadata.h"
#include "base/token.h"
#include "text/tokenizer/spelling.h"
#include "text/tokenizer/token_roles.h"

namespace rung {

inline constexpr Token kNoToken = -1;

/// A few flat arrays, since it is built on the way to the first token of every run.
class Vocabulary {
 public:
  Vocabulary(const Metadata& metadata, Alphabet alphabet);

  Alphabet alphabet() const { return alphabet_; }
  int size() const { return static_cast<int>(roles_.of_token.size()); }
  const TokenRoles& roles() const { return roles_; }
  TokenRole role_of(Token token) const { return roles_.of_token[token]; }
  std::size_t max_token_bytes() const { return max_token_bytes_; }

  std::string_view bytes_of(Token token) const {
    return {bytes_.data() + offsets_[token], offsets_[token + 1] - offsets_[token]};
  }

  /// The ordinary token with these bytes, or kNoToken. Merging finds its tokens only through this,
  /// which is why it can never arrive at a control token.
  Token find(std::string_view bytes) const { return slots_[slot_for(bytes, hash_of(bytes))].token; }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    Token token = kNoToken;
  };

  static std::uint32_t hash_of(std::string_view bytes);
  /// The slot that holds `bytes`, or the empty one where they belong.
  std::size_t slot_for(std::string_view bytes, std::uint32_t hash) const;
  /// Returns whether merging may produce the token.
  bool append_bytes(std::string_view spelling, TokenRole role);
  void build_index(const std::vector<Slot>& entries);

  Alphabet alphabet_;
  TokenRoles roles_;
  std::string bytes_;
  std::vector<std::uint32_t> offsets_;  // token i is bytes_[offsets_[i], offsets_[i + 1])
  std::vector<Slot> slots_;             // open addressing; a power of two, at most 2/3 full
  std::size_t max_token_bytes_ = 0;
};

}  // namespace rung
