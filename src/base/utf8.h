// UTF-8 decoding that tells a broken character from one that is not finished yet.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace rung {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Utf8Character {
  enum class State { kValid, kInvalid, kUnfinished };

  State state = State::kValid;
  char32_t code_point = kReplacementCharacter;
  /// At least 1. For a bad sequence, the bytes that one U+FFFD replaces under Unicode's rule.
  std::size_t length = 1;
};

/// The first character of `text`, which must not be empty.
Utf8Character decode_utf8(std::string_view text);

void append_utf8(std::string& text, char32_t code_point);

/// The offset of the first invalid or unfinished character, or npos.
std::size_t find_invalid_utf8(std::string_view text);

/// Replaces each invalid or unfinished sequence with U+FFFD, as Python's "replace" does.
std::string repair_utf8(std::string_view text);

/// How many bytes at the end of `text` start a character that more bytes could finish.
std::size_t unfinished_utf8_suffix(std::string_view text);

}  // namespace rung
