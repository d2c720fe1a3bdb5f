// Parses the expressions inside a template's tags.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/lexeme_reader.h"
#include "text/jinja/syntax.h"

namespace rung::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(LexemeReader& reader);

  Expression parse_expression();
  /// One expression, or several with commas between them. In a tag that has its own use for `if`,
  /// pass false.
  Expression parse_tuple(bool allows_conditional = true);
  /// What `set`, `for` and `with` assign to.
  Expression parse_target(bool allows_attribute);
  /// One filter on `subject`, from its name on.
  Expression parse_filter(Expression subject);
  Expression parse_variable();

  Expression constant(Value value) const;
  Expression node(Expression::Kind kind) const;

  /// Every variable's name so far, and how often one has been mentioned.
  const std::vector<Text>& names() const { return names_; }
  std::size_t mentions(NameId name) const { return mentions_[name]; }

  /// Jinja refuses an unknown filter or test at once, unless a condition guards it. Take a mark
  /// before a construct, and then either excuse or refuse those that were met in it.
  std::size_t mark_unknowns() const { return unknowns_.size(); }
  void excuse_unknowns(std::size_t mark) { unknowns_.resize(mark); }
  void refuse_unknowns(std::size_t mark) const;

 private:
  struct Unknown {
    int line = 0;
    std::string reason;
  };

  NameId intern(std::string_view name);
  void add(Expression& parent, Expression operand) const;
  Expression wrap(Expression::Kind kind, Expression operand) const;
  void check_target(const Expression& target, bool allows_attribute) const;

  Expression parse_logic(Expression::Kind kind);
  Expression parse_not();
  Expression parse_comparison();
  Expression parse_binary(int level);
  Expression parse_unary();
  Expression parse_primary();
  Expression parse_number();
  Expression parse_collection(Expression::Kind kind, std::string_view closer);
  Expression parse_postfix(Expression subject);
  Expression parse_subscript(Expression subject);
  Expression parse_filters_and_tests(Expression subject);
  Expression parse_builtin(Expression::Kind kind, Expression subject);
  Expression parse_test(Expression subject);
  void parse_arguments(Expression& call);

  LexemeReader& reader_;
  std::map<std::string, NameId, std::less<>> ids_;
  std::vector<Text> names_;
  std::vector<std::size_t> mentions_;
  std::vector<Unknown> unknowns_;
};

}  // namespace rung::jinja
