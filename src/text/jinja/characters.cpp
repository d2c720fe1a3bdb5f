#include "text/jinja/characters.h"

#include <utf8proc.h>

#include <array>
#include <string>

#include "base/utf8.h"

namespace rung::jinja {
namespace {

constexpr char32_t kCapitalIWithDot = 0x130;
constexpr char32_t kCapitalSharpS = 0x1E9E;
constexpr char32_t kSmallSharpS = 0xDF;
constexpr char32_t kCapitalSigma = 0x3A3;
constexpr char32_t kFinalSigma = 0x3C2;
constexpr char32_t kSmallIota = 0x3B9;
constexpr char32_t kIotaSubscript = 0x345;

bool is_in(char32_t character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(character);
  return first <= category && category <= last;
}

bool is_title(char32_t character) {
  return utf8proc_category(character) == UTF8PROC_CATEGORY_LT;
}

bool is_lower(char32_t character) {
  return utf8proc_category(character) == UTF8PROC_CATEGORY_LL ||
         (!is_title(character) && char32_t(utf8proc_toupper(character)) != character);
}

bool is_upper(char32_t character) {
  return utf8proc_category(character) == UTF8PROC_CATEGORY_LU ||
         (!is_title(character) && char32_t(utf8proc_tolower(character)) != character);
}

bool is_cased(char32_t character) {
  return is_lower(character) || is_upper(character) || is_title(character);
}

bool has_only_case(std::string_view text, bool (*is_wanted)(char32_t)) {
  Budget::spend_on_characters(text.size());
  bool found = false;
  while (!text.empty()) {
    const Utf8Character next = decode_utf8(text);
    if (is_wanted(next.code_point)) {
      found = true;
    } else if (is_cased(next.code_point)) {
      return false;
    }
    text.remove_prefix(next.length);
  }
  return found;
}

void append_lower(std::string& text, char32_t character, bool ends_word) {
  if (character == kCapitalIWithDot) {
    text += "i\u0307";
  } else if (character == kCapitalSigma && ends_word) {
    append_utf8(text, kFinalSigma);
  } else {
    append_utf8(text, utf8proc_tolower(character));
  }
}

// utf8proc maps case one to one. The letters that become several, such as ß and ﬁ, are those that
// case folding expands.
void append_upper(std::string& text, char32_t character, bool as_title) {
  std::array<utf8proc_int32_t, 4> folded{};
  int boundary_state = 0;
  const auto count = utf8proc_decompose_char(character, folded.data(), folded.size(),
                                             UTF8PROC_CASEFOLD, &boundary_state);
  const char32_t simple = as_title ? utf8proc_totitle(character) : utf8proc_toupper(character);
  const bool stays_single = count <= 1 || character == kCapitalIWithDot ||
                            character == kCapitalSharpS ||
                            (as_title && character != kSmallSharpS && is_title(simple));
  if (stays_single) {
    append_utf8(text, simple);
    return;
  }
  bool raises = true;
  for (int index = 0; index < count; ++index) {
    const char32_t part = folded[index];
    if (raises) {
      append_utf8(text, utf8proc_toupper(part));
    } else {
      append_utf8(text, part == kSmallIota ? kIotaSubscript : part);
    }
    raises = raises && !(as_title && is_cased(part));
  }
}

}  // namespace

bool is_space(char32_t character) {
  if (character < 0x80) {
    return (character >= '\t' && character <= '\r') || (character >= 0x1C && character <= ' ');
  }
  return character == 0x85 || is_in(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_letter(char32_t character) {
  return is_in(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_decimal(char32_t character) {
  return utf8proc_category(character) == UTF8PROC_CATEGORY_ND;
}

bool is_letter_or_number(char32_t character) {
  return is_letter(character) || is_in(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_printable(char32_t character) {
  return character == ' ' || is_in(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

int decimal_value(char32_t digit) {
  // Unicode keeps each script's digits together, from zero to nine.
  char32_t first = digit;
  while (is_decimal(first - 1)) {
    --first;
  }
  return static_cast<int>(digit - first) % 10;
}

bool all_characters_are(std::string_view text, bool (*belongs)(char32_t)) {
  Budget::spend_on_characters(text.size());
  for (std::string_view rest = text; !rest.empty();) {
    const Utf8Character next = decode_utf8(rest);
    if (!belongs(next.code_point)) {
      return false;
    }
    rest.remove_prefix(next.length);
  }
  return !text.empty();
}

bool is_lower_case(std::string_view text) {
  return has_only_case(text, is_lower);
}

bool is_upper_case(std::string_view text) {
  return has_only_case(text, is_upper);
}

Text change_case(const Text& text, LetterCase wanted) {
  Budget::spend(text.size());
  TextBuilder result;
  std::string_view rest = text.view();
  bool follows_letter = false;
  text.for_each_run([&](std::string_view run, bool is_user) {
    std::string changed;
    for (const std::size_t end = rest.size() - run.size(); rest.size() > end;) {
      const bool is_first = rest.size() == text.size();
      const Utf8Character next = decode_utf8(rest);
      rest.remove_prefix(next.length);
      if (wanted == LetterCase::kUpper || (wanted == LetterCase::kCapitalized && is_first) ||
          (wanted == LetterCase::kTitle && !follows_letter)) {
        append_upper(changed, next.code_point, wanted != LetterCase::kUpper);
      } else {
        const bool ends_word = next.code_point == kCapitalSigma && follows_letter &&
                               (rest.empty() || !is_cased(decode_utf8(rest).code_point));
        append_lower(changed, next.code_point, ends_word);
      }
      follows_letter = is_cased(next.code_point);
    }
    result.append(changed, is_user);
  });
  return result.text().as_markup(text.is_markup());
}

}  // namespace rung::jinja
