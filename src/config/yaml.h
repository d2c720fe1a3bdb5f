// A YAML document as a plain tree that knows its line numbers.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace rung {

struct YamlNode {
  enum class Kind { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  /// From 1.
  int line = 1;
  std::string scalar;
  /// A list's items, or a map's keys and values in turn, with any duplicates. An alias shares the
  /// node that it names.
  std::vector<std::shared_ptr<const YamlNode>> children;
};

/// Reads UTF-8, UTF-16 or UTF-32, with any line ends. Throws kBadFile, starting "FILE:LINE: ", on
/// bad syntax, deep nesting or a second document.
std::shared_ptr<const YamlNode> parse_yaml(std::string_view text, const std::string& file_name);

}  // namespace rung
