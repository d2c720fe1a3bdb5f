// Python's two ways to fill in a string: `pattern % values` and `pattern.format(...)`.
#pragma once

#include "text/jinja/arguments.h"
#include "text/jinja/value.h"

namespace rung::jinja {

Text format_with_percent(const Text& pattern, const Value& values);
Text format_with_braces(const Text& pattern, const Arguments& arguments);

}  // namespace rung::jinja
