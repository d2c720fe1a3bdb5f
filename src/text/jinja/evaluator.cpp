#include "text/jinja/evaluator.h"

#include <span>
#include <utility>

#include "text/jinja/access.h"
#include "text/jinja/iteration.h"
#include "text/jinja/methods.h"
#include "text/jinja/object.h"
#include "text/jinja/print.h"

namespace rung::jinja {
namespace {

using Kind = Expression::Kind;

void add_named(Arguments& arguments, const Value& name, Value value) {
  if (arguments.find_named(name.text().view()) != nullptr) {
    fault("the argument {} is given twice", quote(name.text().view()));
  }
  arguments.named.push_back({name, std::move(value)});
}

}  // namespace

Value Evaluator::evaluate(const Expression& expression, Scope& scope) {
  line_ = expression.line;
  Budget::spend(1);
  Budget::check_stack();
  switch (expression.kind) {
    case Kind::kConstant:
      return expression.constant;
    case Kind::kVariable:
      return scope.get(expression.name);
    case Kind::kList:
    case Kind::kTuple:
      return collect(expression, scope);
    case Kind::kDict:
      return make_dict(expression, scope);
    case Kind::kSlice:
      return slice(expression, scope);
    case Kind::kComparison:
      return compare_chain(expression, scope);
    case Kind::kCall:
      return call(expression, scope, std::nullopt);
    default:
      return apply_to_first(expression, evaluate(expression.operands[0], scope), scope);
  }
}

// Finishes an expression whose first operand has the value `first`.
Value Evaluator::apply_to_first(const Expression& expression, const Value& first, Scope& scope) {
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.kind) {
    case Kind::kAttribute:
      return get_attribute(first, expression.constant);
    case Kind::kItem:
      return get_item(first, evaluate(operands[1], scope));
    case Kind::kNot:
      return !first.is_true();
    case Kind::kNegative:
      return negate(first);
    case Kind::kPositive:
      return negate(negate(first));
    case Kind::kAnd:
      return first.is_true() ? evaluate(operands[1], scope) : first;
    case Kind::kOr:
      return first.is_true() ? first : evaluate(operands[1], scope);
    case Kind::kBinary:
      return apply(expression.operation, first, evaluate(operands[1], scope));
    case Kind::kConditional:
      return evaluate(operands[first.is_true() ? 1 : 2], scope);
    case Kind::kFilter:
    case Kind::kTest:
      return apply_builtin(expression, first, scope);
    default:  // a named or spread argument
      return first;
  }
}

Value Evaluator::collect(const Expression& expression, Scope& scope) {
  Sequence items;
  for (const Expression& operand : expression.operands) {
    items.push_back(evaluate(operand, scope));
  }
  return expression.kind == Kind::kTuple ? items.as(Sequence::Kind::kTuple) : items;
}

Value Evaluator::make_dict(const Expression& expression, Scope& scope) {
  const auto dict = std::make_shared<Dict>();
  for (std::size_t index = 0; index < expression.operands.size(); index += 2) {
    const Value key = evaluate(expression.operands[index], scope);
    dict->set(key, evaluate(expression.operands[index + 1], scope));
  }
  return dict;
}

Value Evaluator::slice(const Expression& expression, Scope& scope) {
  const Value subject = evaluate(expression.operands[0], scope);
  const Value start = evaluate(expression.operands[1], scope);
  const Value stop = evaluate(expression.operands[2], scope);
  return get_slice(subject, start, stop, evaluate(expression.operands[3], scope));
}

Value Evaluator::compare_chain(const Expression& expression, Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (std::size_t index = 0; index < expression.comparisons.size(); ++index) {
    Value right = evaluate(expression.operands[index + 1], scope);
    if (!holds(expression.comparisons[index], left, right)) {
      return false;
    }
    left = std::move(right);
  }
  return true;
}

Arguments Evaluator::evaluate_arguments(const Expression& expression, Scope& scope) {
  Arguments arguments;
  for (const Expression& operand : std::span(expression.operands).subspan(1)) {
    Value value = evaluate(operand, scope);
    if (operand.kind == Kind::kNamed) {
      add_named(arguments, operand.constant, std::move(value));
    } else if (operand.kind == Kind::kSpreadNamed) {
      for (const Dict::Entry& entry : value.dict().entries()) {
        add_named(arguments, entry.key, entry.value);
      }
    } else if (operand.kind == Kind::kSpread) {
      for (Cursor cursor(value); auto item = cursor.next();) {
        arguments.positional.push_back(std::move(*item));
      }
    } else {
      arguments.positional.push_back(std::move(value));
    }
  }
  return arguments;
}

Value Evaluator::apply_builtin(const Expression& expression, const Value& subject, Scope& scope) {
  if (expression.builtin == nullptr) {
    fault("there is no {} named {}", expression.kind == Kind::kFilter ? "filter" : "test",
          quote(expression.constant.text().view()));
  }
  return expression.builtin->apply(subject, evaluate_arguments(expression, scope));
}

Value Evaluator::filter_block(const Expression& filters, Scope& scope, const Text& body) {
  if (filters.kind == Kind::kBlockText) {
    return body;
  }
  Budget::spend(1);
  Budget::check_stack();
  return apply_builtin(filters, filter_block(filters.operands[0], scope, body), scope);
}

// Like `evaluate`, but says why a method is missing.
Value Evaluator::find_function(const Expression& expression, Scope& scope) {
  if (expression.kind != Kind::kAttribute) {
    return evaluate(expression, scope);
  }
  const Value subject = evaluate(expression.operands[0], scope);
  Value method = get_attribute(subject, expression.constant);
  if (method.is_undefined()) {
    const std::string_view name = expression.constant.text().view();
    if (is_forbidden_method(subject, name)) {
      fault("{} would change a {}, which a chat template may not do", quote(name),
            subject.type_name());
    }
    fault("a value of type {} has no method {}", subject.type_name(), quote(name));
  }
  return method;
}

Value Evaluator::call(const Expression& expression, Scope& scope,
                      const std::optional<Value>& caller) {
  const Value function = find_function(expression.operands[0], scope);
  Arguments arguments = evaluate_arguments(expression, scope);
  if (caller) {
    add_named(arguments, "caller", *caller);
  }
  line_ = expression.line;
  if (function.if_object() == nullptr) {
    function.fail_as_not("a function");
  }
  Value result = function.if_object()->call(arguments);
  line_ = expression.line;
  return result;
}

}  // namespace rung::jinja
