// Typed reading of a request's JSON, which names the field at fault and notes what went unread.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace rung {

/// Parses a request body. Keys keep their order, since that of a schema is that of the answer.
/// Throws kInvalidRequest, or kTooLarge for too many values.
OrderedJson parse_request_body(std::string_view body);

/// The start of a client's text, short enough to quote in a message.
std::string excerpt(std::string_view text);

/// One value, and its path in the request, such as `messages[2].content`. Each `as_` function
/// throws kInvalidRequest for a value of another type or outside the range.
class Field {
 public:
  Field(const OrderedJson& value, std::string path) : value_(&value), path_(std::move(path)) {}

  const OrderedJson& json() const { return *value_; }
  const std::string& path() const { return path_; }

  bool as_bool() const;
  /// A number such as 5.0 counts, since some languages cannot tell it from 5.
  int as_integer(int lowest, int highest) const;
  float as_number(float lowest, float highest) const;
  const std::string& as_string() const;

  /// Clients send an empty list or string for a feature that they do not use.
  bool is_unused() const;

  /// The size of a list.
  std::size_t count_items(std::size_t most) const;
  Field item(std::size_t index) const;

  /// Throws "`path` must be `expected`, not" and the value.
  [[noreturn]] void fail_expecting(std::string_view expected) const;
  /// Throws "`path` `complaint`".
  [[noreturn]] void refuse(ErrorKind kind, std::string_view complaint) const;
  /// For what cannot be done, and would change the answer's meaning if it were ignored.
  [[noreturn]] void refuse_feature(std::string_view feature) const;

 private:
  const OrderedJson* value_;
  std::string path_;
};

/// The names for a receipt's `ignored`.
class IgnoredFields {
 public:
  /// Leaves indices out, so that a key of every message is listed once, as `messages[].name`.
  void add(std::string_view path);
  std::vector<std::string> names() const { return {names_.begin(), names_.end()}; }

 private:
  std::set<std::string> names_;
};

/// The members of an object. Null counts as absent.
class Fields {
 public:
  explicit Fields(Field object);

  /// Marks `key` as read. It must outlive this object.
  std::optional<Field> find(std::string_view key);
  Field require(std::string_view key);

  std::optional<bool> find_bool(std::string_view key);
  std::optional<int> find_integer(std::string_view key, int lowest, int highest);
  std::optional<float> find_number(std::string_view key, float lowest, float highest);

  /// Of two spellings of one parameter, takes the first. The second is ignored if it disagrees.
  std::optional<Field> find_either(std::string_view preferred, std::string_view other,
                                   IgnoredFields& ignored);

  /// Throws kUnsupported if one of `keys` is set to more than an empty list or string.
  void refuse_if_used(std::initializer_list<std::string_view> keys, std::string_view feature);

  /// Lists every member that was never looked for.
  void ignore_unread(IgnoredFields& ignored) const;

 private:
  std::string path_of(std::string_view key) const;

  Field object_;
  std::vector<std::string_view> read_keys_;
};

}  // namespace rung
