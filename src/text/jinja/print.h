// Turning a value into text: Python's `str`, `repr` and `json.dumps`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/text.h"
#include "text/jinja/value.h"

namespace rung::jinja {

Text to_text(const Value& value);
Text to_repr(const Value& value);

struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  /// Without one, the JSON takes one line.
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

Text to_json(const Value& value, const JsonStyle& style);

/// A name for an error message, in backticks and cut short if it is long.
std::string quote(std::string_view name);

}  // namespace rung::jinja
