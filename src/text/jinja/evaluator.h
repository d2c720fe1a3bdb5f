// Computes the value of an expression.
#pragma once

#include <optional>

#include "text/jinja/scope.h"
#include "text/jinja/syntax.h"

namespace rung::jinja {

class Evaluator {
 public:
  Value evaluate(const Expression& expression, Scope& scope);

  /// A `call` block's call, with its body as `caller`.
  Value call(const Expression& expression, Scope& scope, const std::optional<Value>& caller);

  /// A block's `filters`, applied to what its body rendered.
  Value filter_block(const Expression& filters, Scope& scope, const Text& body);

  /// The line that was last reached, for an error.
  int line() const { return line_; }

 private:
  Value collect(const Expression& expression, Scope& scope);
  Value make_dict(const Expression& expression, Scope& scope);
  Value slice(const Expression& expression, Scope& scope);
  Value compare_chain(const Expression& expression, Scope& scope);
  Value apply_to_first(const Expression& expression, const Value& first, Scope& scope);
  Value apply_builtin(const Expression& expression, const Value& subject, Scope& scope);
  Value find_function(const Expression& expression, Scope& scope);
  Arguments evaluate_arguments(const Expression& expression, Scope& scope);

  int line_ = 1;
};

}  // namespace rung::jinja
