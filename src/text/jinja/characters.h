// Python's classes of characters and its changes of letter case.
#pragma once

#include <string_view>

#include "text/jinja/text.h"

namespace rung::jinja {

bool is_space(char32_t character);
bool is_letter(char32_t character);
bool is_decimal(char32_t character);
bool is_letter_or_number(char32_t character);
/// Whether `repr` shows the character as it is.
bool is_printable(char32_t character);

/// The value of a decimal digit in any script.
int decimal_value(char32_t digit);

/// False for an empty string, as in Python.
bool all_characters_are(std::string_view text, bool (*belongs)(char32_t));
bool is_lower_case(std::string_view text);
bool is_upper_case(std::string_view text);

enum class LetterCase { kLower, kUpper, kCapitalized, kTitle };

Text change_case(const Text& text, LetterCase wanted);

}  // namespace rung::jinja
