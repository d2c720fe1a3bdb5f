#include "text/jinja/tests.h"

#include "text/jinja/characters.h"
#include "text/jinja/compare.h"
#include "text/jinja/filters.h"
#include "text/jinja/iteration.h"
#include "text/jinja/object.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace rung::jinja {
namespace {

template <auto Predicate>
Value plain(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return static_cast<bool>(Predicate(subject));
}

template <Comparison Wanted>
Value compared(const Value& subject, const Arguments& arguments) {
  const auto [other] = arguments.bind({{"other"}});
  return holds(Wanted, subject, other);
}

bool leaves(const Value& number, const Value& divisor, int remainder) {
  return equal(apply(Operator::kModulo, number, divisor), remainder);
}

Value is_divisible(const Value& subject, const Arguments& arguments) {
  const auto [divisor] = arguments.bind({{"num"}});
  return leaves(subject, divisor, 0);
}

Value is_same(const Value& subject, const Arguments& arguments) {
  const auto [other] = arguments.bind({{"other"}});
  if (subject.if_sequence() && other.if_sequence()) {
    return subject.if_sequence()->is_same_as(*other.if_sequence());
  }
  if (subject.if_dict()) {
    return subject.if_dict() == other.if_dict();
  }
  return !subject.is_undefined() && subject.type_name() == other.type_name() &&
         equal(subject, other);
}

// To Jinja this is anything with a length and `[]`, so dicts and Undefined too.
bool is_sequence(const Value& value) {
  const Sequence* items = value.if_sequence();
  return items ? !items->is_dict_view() : value.length().has_value();
}

bool is_callable(const Value& value) {
  return value.is_undefined() || (value.if_object() && value.if_object()->is_callable());
}

constexpr Builtin kTests[] = {
    {"defined", plain<[](const Value& value) { return !value.is_undefined(); }>},
    {"undefined", plain<[](const Value& value) { return value.is_undefined(); }>},
    {"none", plain<[](const Value& value) { return value.is_none(); }>},
    {"boolean", plain<[](const Value& value) { return value.is_bool(); }>},
    {"true", plain<[](const Value& value) { return value.is_bool() && value.is_true(); }>},
    {"false", plain<[](const Value& value) { return value.is_bool() && !value.is_true(); }>},
    {"integer", plain<[](const Value& value) { return value.is_integer() && !value.is_bool(); }>},
    {"float", plain<[](const Value& value) { return value.is_float(); }>},
    {"number", plain<[](const Value& value) { return value.is_number(); }>},
    {"string", plain<[](const Value& value) { return value.if_text(); }>},
    {"mapping", plain<[](const Value& value) { return value.if_dict(); }>},
    {"sequence", plain<is_sequence>},
    {"iterable", plain<is_iterable>},
    {"callable", plain<is_callable>},
    {"escaped",
     plain<[](const Value& value) { return value.if_text() && value.text().is_markup(); }>},
    {"lower", plain<[](const Value& value) { return is_lower_case(to_text(value).view()); }>},
    {"upper", plain<[](const Value& value) { return is_upper_case(to_text(value).view()); }>},
    {"odd", plain<[](const Value& value) { return leaves(value, 2, 1); }>},
    {"even", plain<[](const Value& value) { return leaves(value, 2, 0); }>},
    {"filter",
     plain<[](const Value& name) { return name.if_text() && find_filter(name.text().view()); }>},
    {"test",
     plain<[](const Value& name) { return name.if_text() && find_test(name.text().view()); }>},
    {"divisibleby", is_divisible},
    {"sameas", is_same},
    {"in", compared<Comparison::kIn>},
    {"==", compared<Comparison::kEqual>},
    {"eq", compared<Comparison::kEqual>},
    {"equalto", compared<Comparison::kEqual>},
    {"!=", compared<Comparison::kNotEqual>},
    {"ne", compared<Comparison::kNotEqual>},
    {"<", compared<Comparison::kLess>},
    {"lt", compared<Comparison::kLess>},
    {"lessthan", compared<Comparison::kLess>},
    {"<=", compared<Comparison::kAtMost>},
    {"le", compared<Comparison::kAtMost>},
    {">", compared<Comparison::kGreater>},
    {"gt", compared<Comparison::kGreater>},
    {"greaterthan", compared<Comparison::kGreater>},
    {">=", compared<Comparison::kAtLeast>},
    {"ge", compared<Comparison::kAtLeast>},
};

}  // namespace

const Builtin* find_test(std::string_view name) {
  return find_builtin(kTests, name);
}

}  // namespace rung::jinja
