// Parses a whole template into its tree.
#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace rung::jinja {

/// Throws kBadFile, with the line.
Program parse(std::string_view source);

}  // namespace rung::jinja
