// The arguments of a call, and their matching to parameters by Python's rules.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/jinja/dict.h"
#include "text/jinja/value.h"

namespace rung::jinja {

struct Parameter {
  std::string_view name;
  /// Without one, the parameter is required.
  std::optional<Value> fallback;
};

struct Arguments {
  Sequence positional;
  /// Every key is a string.
  std::vector<Dict::Entry> named;

  /// One value for each parameter. Throws if an argument is missing, unknown or given twice.
  template <std::size_t Count>
  std::array<Value, Count> bind(const Parameter (&parameters)[Count]) const {
    std::array<Value, Count> values;
    bind_into(parameters, values);
    return values;
  }

  void expect_none() const { bind_into({}, {}); }

  /// Null if no argument has that name.
  const Value* find_named(std::string_view name) const;

  Value named_as_dict() const;

  /// The same arguments without the first `count` positional ones, which must be there.
  Arguments without_first(std::size_t count) const;

  /// All the values, for an object that keeps them to know its depth.
  Sequence values() const;

 private:
  void bind_into(std::span<const Parameter> parameters, std::span<Value> values) const;
};

/// A filter, a test or a method: something built in that acts on a subject.
struct Builtin {
  std::string_view name;
  Value (*apply)(const Value& subject, const Arguments& arguments);
};

/// Null if `table` has no such entry.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

}  // namespace rung::jinja
