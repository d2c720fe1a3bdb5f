// The filters that follow `|`, such as `trim` and `tojson`.
#pragma once

#include <string_view>

#include "text/jinja/arguments.h"

namespace rung::jinja {

/// Null if there is no such filter.
const Builtin* find_filter(std::string_view name);

/// The same, among only those that walk over their subject's items.
const Builtin* find_sequence_filter(std::string_view name);

}  // namespace rung::jinja
