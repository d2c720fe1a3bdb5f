// Walking over a value's items, and the lazy generators that filters such as `select` return.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "text/jinja/value.h"

namespace rung::jinja {

bool is_iterable(const Value& value);

/// Yields a string's characters, a dict's keys, a sequence's items or what a generator has left.
class Cursor {
 public:
  Cursor() = default;
  /// Throws if `source` is not iterable.
  explicit Cursor(Value source);

  std::optional<Value> next();

 private:
  Value source_;
  std::size_t position_ = 0;
};

/// Python's `list(value)`.
Sequence to_list(const Value& value);

/// As in Python, a generator is always true, has no length and can be read only once.
/// `held` stands for the values that `next` keeps alive.
Value make_generator(std::function<std::optional<Value>()> next, const Value& held);
Value make_generator(const Sequence& items);

}  // namespace rung::jinja
