// What a schema allows, with its `$ref`, `allOf`, `anyOf`, `not` and the like multiplied out.
//
// A schema is a list of shapes, and a value is valid if it fits any one of them. A shape is flat,
// apart from its members and items: those are terms, to be expanded when they are reached. That is
// what lets a schema be recursive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "grammar/schema/document.h"

namespace rung::schema {

using Types = unsigned;
inline constexpr Types kNull = 1;
inline constexpr Types kBoolean = 2;
inline constexpr Types kInteger = 4;
inline constexpr Types kFraction = 8;  // a number that is no integer
inline constexpr Types kString = 16;
inline constexpr Types kArray = 32;
inline constexpr Types kObject = 64;
inline constexpr Types kNumber = kInteger | kFraction;
inline constexpr Types kAnyType = 127;

struct Term {
  Node schema = nullptr;
  bool is_negated = false;

  auto operator<=>(const Term&) const = default;
};

/// All of them must hold.
using Terms = std::vector<Term>;

struct Counts {
  std::int64_t least = 0;
  std::optional<std::int64_t> most;

  bool holds(std::int64_t count) const { return count >= least && count <= most.value_or(count); }
  bool is_empty() const { return !holds(least); }
  void raise_least(std::int64_t count) { least = count > least ? count : least; }
  void lower_most(std::int64_t count) { most = most && *most < count ? *most : count; }
};

struct Bound {
  Node limit = nullptr;
  bool is_lower = false;
  bool is_exclusive = false;
};

/// A keyword, and the schema that has it.
struct Keyword {
  std::string_view name;
  Node schema = nullptr;
  Types applies_to = kAnyType;
};

/// A schema whose keywords for members and items apply.
struct Container {
  Node schema = nullptr;
  /// This many of the containers after it came from its subschemas. What they describe counts as
  /// evaluated for its `unevaluatedProperties` and `unevaluatedItems`.
  std::size_t nested = 0;
  bool counts_as_evaluating = true;
};

struct Shape {
  Types types = kAnyType;
  std::optional<std::vector<Node>> values;
  std::vector<Node> excluded_values;  // never arrays or objects

  std::vector<Bound> bounds;
  std::vector<Keyword> divisors;

  Counts length;
  std::vector<Term> patterns;  // of schemas that have a `pattern`
  std::vector<Keyword> formats;

  std::vector<Container> containers;
  Counts items;
  std::vector<std::pair<std::size_t, Term>> item_terms;
  Counts members;
  std::vector<std::string_view> required;
  std::vector<std::string_view> forbidden;
  std::vector<std::pair<std::string_view, Term>> member_terms;

  /// The last schema to limit `length`, `items` or `members`, for messages.
  Node counted_by = nullptr;
  std::vector<Keyword> unenforced;
};

using Shapes = std::vector<Shape>;

}  // namespace rung::schema
