// Small helpers for names and header values, which are ASCII in every locale.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace rung::ascii {

constexpr bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

constexpr bool is_letter_or_digit(char letter) {
  return is_digit(letter) || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

constexpr bool is_control(char letter) {
  return static_cast<unsigned char>(letter) < ' ' || letter == '\x7F';
}

/// Lower-case hexadecimal of exactly `digits` digits.
constexpr bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

inline std::string lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') {
      letter += 'a' - 'A';
    }
  }
  return result;
}

constexpr std::string_view trim(std::string_view text, std::string_view unwanted = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(unwanted), text.size()));
  return text.substr(0, text.find_last_not_of(unwanted) + 1);
}

/// "a, b, c"
inline std::string join(const std::vector<std::string>& items) {
  std::string result;
  for (const std::string& item : items) {
    result += result.empty() ? item : ", " + item;
  }
  return result;
}

}  // namespace rung::ascii
