// The values of `format` that can be enforced.
#pragma once

#include <string_view>

#include "grammar/automaton.h"

namespace rung::schema {

/// The strings of a format, in its common spelling, or null if it is not known.
const Automaton* find_format(std::string_view name);

}  // namespace rung::schema
