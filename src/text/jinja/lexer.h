// Cuts a template into tokens, with Jinja's `trim_blocks` and `lstrip_blocks` turned on.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rung::jinja {

struct Lexeme {
  enum class Kind {
    kData,        // text outside any tag
    kOpenOutput,  // {{
    kOpenBlock,   // {%
    kClose,       // }} or %}
    kName,
    kString,
    kInteger,
    kFloat,
    kSymbol,
    kEnd,
  };

  Kind kind = Kind::kEnd;
  /// For a string, its value without quotes or escapes.
  std::string text;
  int line = 1;
};

/// Throws kBadFile.
[[noreturn]] void fail_to_parse(int line, std::string_view reason);

/// The last lexeme is kEnd.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace rung::jinja
