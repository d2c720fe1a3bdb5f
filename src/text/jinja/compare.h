// Python's equality, order and membership.
#pragma once

#include <compare>

#include "text/jinja/value.h"

namespace rung::jinja {

enum class Comparison { kEqual, kNotEqual, kLess, kAtMost, kGreater, kAtLeast, kIn, kNotIn };

bool equal(const Value& left, const Value& right);

/// Throws for types that have no order.
std::partial_ordering compare(const Value& left, const Value& right);

bool holds(Comparison comparison, const Value& left, const Value& right);

/// `items` in the order of their `keys`. Ties keep their order, even when `descending`.
Sequence sort_by(const Sequence& items, const Sequence& keys, bool descending);

}  // namespace rung::jinja
