// Typed reading of a config's values, with the file and line in every error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "config/yaml.h"

namespace rung {

/// A value, with the key that it is under. The tree and the file's name must outlive it.
/// Every `as_` function throws kBadFile for a value of another type.
class Setting {
 public:
  /// The whole document.
  Setting(const YamlNode& root, const std::string& file_name)
      : node_(&root), file_name_(&file_name), line_(root.line) {}

  const std::string& key() const { return key_; }
  bool is_map() const { return node_->kind == YamlNode::Kind::kMap; }

  const std::string& as_text() const;
  bool as_bool() const;
  int as_integer(int lowest, int highest) const;
  std::uint64_t as_size() const;
  /// A single value counts as a list of one, and no value as an empty list.
  std::vector<Setting> as_list() const;
  /// In the file's order. Throws on a duplicate key.
  std::vector<Setting> as_map() const;

  /// Throws "FILE:LINE: message".
  [[noreturn]] void refuse(std::string_view message) const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

  /// For a key that is not in `known`. Those in `planned` belong to the format, but not yet to
  /// this version of rung.
  [[noreturn]] void refuse_key(const std::vector<std::string>& known,
                               const std::vector<std::string>& planned) const;

 private:
  Setting child(const YamlNode& node, const std::string& key, int line) const;
  void check_size(std::size_t entries) const;

  const YamlNode* node_;
  const std::string* file_name_;
  std::string key_;
  int line_;
};

}  // namespace rung
