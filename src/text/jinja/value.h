// The values that a template computes with. Only an Object can change once it is shared.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "text/jinja/text.h"

namespace rung::jinja {

class Dict;
class Object;
class Value;

/// Holds every integer that JSON parses to. Overflow is an error, where Python would go on.
using Integer = __int128;

/// A number of repeats or places: 0 if negative, and cut to a size that no limit allows.
std::size_t to_count(Integer number);

/// Comparing and freeing a value recurse into it, so its depth is limited. Throws past the limit.
int checked_depth(int depth);

struct None {};

/// Prints as nothing, is false and iterates as empty; any other use is an error.
struct Undefined {
  /// What was looked up, for that error.
  Text name;
};

/// A window on shared items, so that a slice or a reversal takes constant time.
class Sequence {
 public:
  /// Python's types that are stored this way. A group is a tuple from `groupby`.
  enum class Kind : std::uint8_t { kList, kTuple, kGroup, kRange, kKeys, kValues, kItems };

  Sequence() = default;
  static Sequence tuple(std::initializer_list<Value> items);
  static Sequence range(std::int32_t start, std::int32_t step, std::uint32_t size);

  Kind kind() const { return kind_; }
  Sequence as(Kind kind) const;
  bool is_tuple() const { return kind_ == Kind::kTuple || kind_ == Kind::kGroup; }
  bool is_list_or_tuple() const { return kind_ == Kind::kList || is_tuple(); }
  /// A dict's keys, values or items, which cannot be indexed.
  bool is_dict_view() const { return kind_ >= Kind::kKeys; }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Value operator[](std::size_t index) const;
  int depth() const;
  bool is_same_as(const Sequence& other) const;

  Sequence slice(std::size_t start, Integer step, std::size_t size) const;
  Sequence reversed() const { return empty() ? *this : slice(size_ - 1, -1, size_); }

  /// No copy of this sequence sees the change. Takes constant time where the window ends its
  /// storage, which keeps a loop over `ns.items = ns.items + [item]` linear.
  void push_back(Value item);

 private:
  struct Storage;

  /// Without storage, the items are the positions themselves: a range.
  std::shared_ptr<Storage> storage_;
  std::int32_t start_ = 0;
  std::int32_t step_ = 1;
  std::uint32_t size_ = 0;
  Kind kind_ = Kind::kList;
};

class Value {
 public:
  Value() = default;
  Value(Undefined undefined) : data_(std::move(undefined)) {}
  Value(None none) : data_(none) {}
  Value(bool flag) : data_(flag) {}
  Value(Integer number) : data_(number) {}
  Value(std::integral auto number) : data_(Integer{number}) {}
  Value(double number) : data_(number) {}
  Value(const char* own_text) : data_(Text::own(own_text)) {}
  Value(Text text) : data_(std::move(text)) {}
  Value(Sequence sequence) : data_(std::move(sequence)) {}
  Value(std::shared_ptr<Dict> dict) : data_(std::move(dict)) {}
  template <std::derived_from<Object> Derived>
  Value(std::shared_ptr<Derived> object) : data_(std::shared_ptr<Object>(std::move(object))) {}

  // Out of line, because inlining a variant's copies everywhere doubles the build time.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  bool is_undefined() const { return std::holds_alternative<Undefined>(data_); }
  bool is_none() const { return std::holds_alternative<None>(data_); }
  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  bool is_float() const { return std::holds_alternative<double>(data_); }
  /// A bool is an integer too, as in Python.
  bool is_integer() const { return is_bool() || std::holds_alternative<Integer>(data_); }
  bool is_number() const { return is_integer() || is_float(); }

  /// Null for a value of another type.
  const Text* if_text() const { return std::get_if<Text>(&data_); }
  const Sequence* if_sequence() const { return std::get_if<Sequence>(&data_); }
  const Dict* if_dict() const;
  Object* if_object() const;

  /// These throw for a value of another type.
  Integer integer() const;
  double number() const;
  const Text& text() const;
  const Dict& dict() const;
  void require_defined() const;
  [[noreturn]] void fail_as_not(std::string_view expected) const;

  bool is_true() const;
  /// Python's `len`, or nothing for a value that has none.
  std::optional<std::size_t> length() const;
  /// Python's name for the type.
  std::string_view type_name() const;
  int depth() const;

 private:
  std::variant<Undefined, None, bool, Integer, double, Text, Sequence, std::shared_ptr<Dict>,
               std::shared_ptr<Object>>
      data_;
};

}  // namespace rung::jinja
