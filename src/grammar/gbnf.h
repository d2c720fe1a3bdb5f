// Reads a grammar in GBNF, llama.cpp's notation.
#pragma once

#include <string_view>

#include "grammar/rules.h"

namespace rung {

/// Returns the rule named `root`. Throws kInvalidRequest, with the line.
Symbol add_gbnf(Rules& rules, std::string_view source);

}  // namespace rung
