// Tools that a model may call, and its calls.
#pragma once

#include <string>
#include <vector>

namespace rung {

struct Tool {
  std::string name;
  std::string description;
  /// A JSON Schema of the arguments, as JSON with its keys in the caller's order.
  std::string parameters = R"({"type":"object","properties":{}})";
  /// Refuses a keyword that cannot be enforced, where otherwise it is listed in the receipt.
  bool is_strict = false;
};

struct ToolChoice {
  enum class Mode { kAuto, kNone, kRequired };

  Mode mode = Mode::kAuto;
  /// The tools that may be called. Empty: all.
  std::vector<std::string> names;
  bool allows_parallel_calls = true;
};

struct ToolCall {
  std::string id;
  std::string name;
  /// A JSON object, unless the answer was cut short.
  std::string arguments;
};

}  // namespace rung
