// The tests that follow `is`, such as `defined` and `mapping`.
#pragma once

#include <string_view>

#include "text/jinja/arguments.h"

namespace rung::jinja {

/// Null if there is no such test.
const Builtin* find_test(std::string_view name);

}  // namespace rung::jinja
