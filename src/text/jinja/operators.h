// The binary operators that make a new value, with Python's meaning for each type.
#pragma once

#include "text/jinja/value.h"

namespace rung::jinja {

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kModulo,
  kConcatenate,
  kFloorDivide,
  kPower,
};

Value apply(Operator operation, const Value& left, const Value& right);
Value negate(const Value& number);

}  // namespace rung::jinja
