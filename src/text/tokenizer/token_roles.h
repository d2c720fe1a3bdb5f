// Decides which tokens are text, which are markers, and which end a turn.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/metadata.h"
#include "base/token.h"
#include "text/tokenizer/spelling.h"

namespace rung {

enum class TokenRole : std::uint8_t {
  kOrdinary,  // made by merging
  kByte,      // SentencePiece's fallback for a character that it lacks
  kAdded,     // matched whole, in anyone's text
  kControl,   // matched whole, but never in the user's text
  kUnused,    // padding: never produced, and prints nothing
};

struct TokenRoles {
  std::vector<TokenRole> of_token;
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::optional<Token> unknown;
  // These three are sorted.
  std::vector<Token> ends_turn;
  std::vector<Token> strips_left;
  std::vector<Token> strips_right;
};

/// Starts from the file's token types, and mends the labels that files often have wrong.
TokenRoles read_token_roles(const Metadata& metadata, Alphabet alphabet);

}  // namespace rung
