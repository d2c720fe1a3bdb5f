// A model's typed keys and values, under the names that GGUF gives them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace rung {

/// Integers of other widths are widened when read. The alternatives here are the ones that
/// llama.cpp expects to find, so a value is written with the type that it was set with.
using MetadataValue =
    std::variant<bool, std::uint32_t, std::int32_t, std::uint64_t, std::int64_t, float, double,
                 std::string, std::vector<std::int32_t>, std::vector<std::int64_t>,
                 std::vector<float>, std::vector<std::string>>;

/// `find_` gives nothing for an absent key and `get_` throws kBadFile. Both throw kBadFile, naming
/// the source and the key, for a value of another type.
class Metadata {
 public:
  /// `source` names the file in messages.
  explicit Metadata(std::string source = "the model") : source_(std::move(source)) {}

  const std::string& source() const { return source_; }
  const std::map<std::string, MetadataValue, std::less<>>& entries() const { return entries_; }
  bool contains(std::string_view key) const { return entries_.contains(key); }
  void set(std::string key, MetadataValue value);

  std::optional<bool> find_bool(std::string_view key) const;
  std::optional<std::int64_t> find_integer(std::string_view key) const;
  /// Integers count as numbers too.
  std::optional<double> find_number(std::string_view key) const;
  std::optional<std::string> find_string(std::string_view key) const;
  const std::vector<std::int32_t>* find_integers(std::string_view key) const;
  const std::vector<float>* find_numbers(std::string_view key) const;
  const std::vector<std::string>* find_strings(std::string_view key) const;

  std::int64_t get_integer(std::string_view key) const;
  double get_number(std::string_view key) const;
  std::string get_string(std::string_view key) const;
  const std::vector<std::string>& get_strings(std::string_view key) const;

 private:
  template <typename T>
  const T* find_exactly(std::string_view key, std::string_view expected) const;
  [[noreturn]] void fail_on_type(std::string_view key, std::string_view expected) const;
  void require(std::string_view key) const;

  std::string source_;
  std::map<std::string, MetadataValue, std::less<>> entries_;
};

}  // namespace rung
