// The methods of strings, lists and dicts.
#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace rung::jinja {

/// The method, bound to `subject`, or nothing if Python has none of that name. One that would
/// change its subject is Undefined, as in Jinja's immutable sandbox.
std::optional<Value> find_method(const Value& subject, const Text& name);

/// Whether the sandbox hides this method of `subject`.
bool is_forbidden_method(const Value& subject, std::string_view name);

}  // namespace rung::jinja
