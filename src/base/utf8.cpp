#include "base/utf8.h"

#include <algorithm>

namespace rung {

Utf8Character decode_utf8(std::string_view text) {
  using State = Utf8Character::State;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) {
    return {.code_point = lead};
  }
  if (lead < 0xC2 || lead > 0xF4) {
    return {.state = State::kInvalid};
  }
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  unsigned lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code_point = lead & (0x7F >> length);
  for (std::size_t index = 1; index < length; ++index) {
    if (index == text.size()) {
      return {.state = State::kUnfinished, .length = index};
    }
    const auto byte = static_cast<unsigned char>(text[index]);
    if (byte < lowest || byte > highest) {
      return {.state = State::kInvalid, .length = index};
    }
    code_point = code_point << 6 | (byte & 0x3F);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {.code_point = code_point, .length = length};
}

void append_utf8(std::string& text, char32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  const int continuations = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  const unsigned lead_marker = 0xFF80U >> continuations;
  text += static_cast<char>(lead_marker | code_point >> (6 * continuations));
  for (int remaining = continuations - 1; remaining >= 0; --remaining) {
    text += static_cast<char>(0x80 | (code_point >> (6 * remaining) & 0x3F));
  }
}

std::size_t find_invalid_utf8(std::string_view text) {
  for (std::size_t offset = 0; offset < text.size();) {
    const Utf8Character character = decode_utf8(text.substr(offset));
    if (character.state != Utf8Character::State::kValid) {
      return offset;
    }
    offset += character.length;
  }
  return std::string_view::npos;
}

std::string repair_utf8(std::string_view text) {
  std::string repaired;
  repaired.reserve(text.size());
  while (!text.empty()) {
    const Utf8Character character = decode_utf8(text);
    append_utf8(repaired, character.code_point);
    text.remove_prefix(character.length);
  }
  return repaired;
}

std::size_t unfinished_utf8_suffix(std::string_view text) {
  for (std::size_t length = 1; length <= std::min<std::size_t>(3, text.size()); ++length) {
    if (decode_utf8(text.substr(text.size() - length)).state == Utf8Character::State::kUnfinished) {
      return length;
    }
  }
  return 0;
}

}  // namespace rung
