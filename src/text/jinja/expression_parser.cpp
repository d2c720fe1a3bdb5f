#include "text/jinja/expression_parser.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/filters.h"
#include "text/jinja/numbers.h"
#include "text/jinja/print.h"
#include "text/jinja/tests.h"

namespace rung::jinja {
namespace {

using Kind = Expression::Kind;

// A chain such as `a + b + c` nests no brackets, but freeing its tree still recurses.
constexpr int kMaxHeight = 500;

struct BinarySymbol {
  std::string_view symbol;
  Operator operation;
  /// A higher level binds more tightly. All of them group to the left, even `**`.
  int level;
};

constexpr BinarySymbol kBinarySymbols[] = {
    {"+", Operator::kAdd, 0},      {"-", Operator::kSubtract, 0}, {"~", Operator::kConcatenate, 1},
    {"*", Operator::kMultiply, 2}, {"/", Operator::kDivide, 2},   {"//", Operator::kFloorDivide, 2},
    {"%", Operator::kModulo, 2},   {"**", Operator::kPower, 3},
};

constexpr std::pair<std::string_view, Comparison> kComparisonSymbols[] = {
    {"==", Comparison::kEqual},  {"!=", Comparison::kNotEqual}, {"<", Comparison::kLess},
    {"<=", Comparison::kAtMost}, {">", Comparison::kGreater},   {">=", Comparison::kAtLeast},
    {"in", Comparison::kIn},
};

std::optional<Comparison> take_comparison(LexemeReader& reader) {
  if (reader.is_at("not") && reader.is_at("in", 1)) {
    reader.next();
    reader.next();
    return Comparison::kNotIn;
  }
  for (const auto& [symbol, comparison] : kComparisonSymbols) {
    if (reader.take(symbol)) {
      return comparison;
    }
  }
  return std::nullopt;
}

const BinarySymbol* take_binary_symbol(LexemeReader& reader, int lowest_level) {
  for (const BinarySymbol& entry : kBinarySymbols) {
    if (entry.level >= lowest_level && reader.take(entry.symbol)) {
      return &entry;
    }
  }
  return nullptr;
}

}  // namespace

ExpressionParser::ExpressionParser(LexemeReader& reader) : reader_(reader) {
  RUNG_CHECK(intern("loop") == kLoopName && intern("caller") == kCallerName &&
             intern("varargs") == kVarargsName && intern("kwargs") == kKwargsName);
}

NameId ExpressionParser::intern(std::string_view name) {
  const auto [entry, is_new] = ids_.emplace(name, names_.size());
  if (is_new) {
    names_.push_back(Text::own(name));
    mentions_.push_back(0);
  }
  ++mentions_[entry->second];
  return entry->second;
}

void ExpressionParser::refuse_unknowns(std::size_t mark) const {
  if (mark < unknowns_.size()) {
    fail_to_parse(unknowns_[mark].line, unknowns_[mark].reason);
  }
}

Expression ExpressionParser::node(Kind kind) const {
  return {.kind = kind, .line = reader_.peek().line};
}

Expression ExpressionParser::constant(Value value) const {
  Expression result = node(Kind::kConstant);
  result.constant = std::move(value);
  return result;
}

void ExpressionParser::add(Expression& parent, Expression operand) const {
  if (operand.height >= kMaxHeight) {
    reader_.fail(fmt::format("an expression chains more than {} operations", kMaxHeight));
  }
  parent.height = std::max(parent.height, operand.height + 1);
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::wrap(Kind kind, Expression operand) const {
  Expression result = node(kind);
  add(result, std::move(operand));
  return result;
}

Expression ExpressionParser::parse_tuple(bool allows_conditional) {
  const auto parse_item = [&] {
    return allows_conditional ? parse_expression() : parse_logic(Kind::kOr);
  };
  Expression first = parse_item();
  if (!reader_.is_at(",")) {
    return first;
  }
  Expression tuple = wrap(Kind::kTuple, std::move(first));
  while (reader_.take(",") && !reader_.is_at(Lexeme::Kind::kClose) && !reader_.is_at(")")) {
    add(tuple, parse_item());
  }
  return tuple;
}

Expression ExpressionParser::parse_target(bool allows_attribute) {
  Expression target = parse_postfix(parse_primary());
  if (reader_.is_at(",")) {
    target = wrap(Kind::kTuple, std::move(target));
    while (reader_.take(",")) {
      add(target, parse_postfix(parse_primary()));
    }
  }
  check_target(target, allows_attribute);
  return target;
}

void ExpressionParser::check_target(const Expression& target, bool allows_attribute) const {
  if (target.kind == Kind::kTuple) {
    for (const Expression& part : target.operands) {
      check_target(part, allows_attribute);
    }
    return;
  }
  const bool is_attribute = allows_attribute && target.kind == Kind::kAttribute;
  if ((is_attribute ? target.operands[0] : target).kind != Kind::kVariable) {
    reader_.fail("only a variable or a namespace's attribute can be assigned to");
  }
}

Expression ExpressionParser::parse_expression() {
  const LexemeReader::Level level(reader_);
  const std::size_t mark = mark_unknowns();
  Expression result = parse_logic(Kind::kOr);
  while (reader_.take("if")) {
    Expression choice = wrap(Kind::kConditional, parse_logic(Kind::kOr));
    add(choice, std::move(result));
    add(choice, reader_.take("else") ? parse_expression() : constant(Undefined{}));
    result = std::move(choice);
    excuse_unknowns(mark);
  }
  return result;
}

Expression ExpressionParser::parse_logic(Kind kind) {
  const auto parse_side = [&] { return kind == Kind::kOr ? parse_logic(Kind::kAnd) : parse_not(); };
  Expression result = parse_side();
  while (reader_.take(kind == Kind::kOr ? "or" : "and")) {
    result = wrap(kind, std::move(result));
    add(result, parse_side());
  }
  return result;
}

Expression ExpressionParser::parse_not() {
  if (!reader_.take("not")) {
    return parse_comparison();
  }
  const LexemeReader::Level level(reader_);
  return wrap(Kind::kNot, parse_not());
}

Expression ExpressionParser::parse_comparison() {
  Expression first = parse_binary(0);
  std::optional<Comparison> comparison = take_comparison(reader_);
  if (!comparison) {
    return first;
  }
  Expression chain = wrap(Kind::kComparison, std::move(first));
  for (; comparison; comparison = take_comparison(reader_)) {
    chain.comparisons.push_back(*comparison);
    add(chain, parse_binary(0));
  }
  return chain;
}

Expression ExpressionParser::parse_binary(int level) {
  Expression result = parse_filters_and_tests(parse_unary());
  while (const BinarySymbol* symbol = take_binary_symbol(reader_, level)) {
    result = wrap(Kind::kBinary, std::move(result));
    result.operation = symbol->operation;
    add(result, parse_binary(symbol->level + 1));
  }
  return result;
}

Expression ExpressionParser::parse_unary() {
  const bool is_negative = reader_.take("-");
  if (!is_negative && !reader_.take("+")) {
    return parse_postfix(parse_primary());
  }
  const LexemeReader::Level level(reader_);
  return wrap(is_negative ? Kind::kNegative : Kind::kPositive, parse_unary());
}

Expression ExpressionParser::parse_variable() {
  Expression variable = node(Kind::kVariable);
  variable.name = intern(reader_.expect_name());
  return variable;
}

Expression ExpressionParser::parse_primary() {
  if (reader_.take("true") || reader_.take("True")) {
    return constant(true);
  }
  if (reader_.take("false") || reader_.take("False")) {
    return constant(false);
  }
  if (reader_.take("none") || reader_.take("None")) {
    return constant(None{});
  }
  if (reader_.is_at(Lexeme::Kind::kName)) {
    return parse_variable();
  }
  if (reader_.is_at(Lexeme::Kind::kString)) {
    std::string joined;
    while (reader_.is_at(Lexeme::Kind::kString)) {
      joined += reader_.next().text;
    }
    return constant(Text::own(joined));
  }
  if (reader_.is_at(Lexeme::Kind::kInteger) || reader_.is_at(Lexeme::Kind::kFloat)) {
    return parse_number();
  }
  if (reader_.take("[")) {
    return parse_collection(Kind::kList, "]");
  }
  if (reader_.take("{")) {
    return parse_collection(Kind::kDict, "}");
  }
  if (!reader_.take("(")) {
    reader_.fail_expecting("an expression");
  }
  Expression inner = reader_.is_at(")") ? node(Kind::kTuple) : parse_tuple();
  reader_.expect(")");
  return inner;
}

Expression ExpressionParser::parse_number() {
  const Lexeme& lexeme = reader_.next();
  std::optional<Value> number;
  try {
    if (lexeme.kind == Lexeme::Kind::kFloat) {
      number = parse_float(lexeme.text);
    } else {
      number = parse_integer(lexeme.text, 0);
    }
  } catch (const Error& error) {
    fail_to_parse(lexeme.line, error.what());
  }
  if (!number) {
    fail_to_parse(lexeme.line, quote(lexeme.text) + " is not a number");
  }
  return constant(*number);
}

Expression ExpressionParser::parse_collection(Kind kind, std::string_view closer) {
  Expression collection = node(kind);
  while (!reader_.take(closer)) {
    add(collection, parse_expression());
    if (kind == Kind::kDict) {
      reader_.expect(":");
      add(collection, parse_expression());
    }
    if (!reader_.is_at(closer)) {
      reader_.expect(",");
    }
  }
  return collection;
}

Expression ExpressionParser::parse_postfix(Expression subject) {
  while (true) {
    if (reader_.take("[")) {
      subject = parse_subscript(std::move(subject));
    } else if (reader_.take("(")) {
      subject = wrap(Kind::kCall, std::move(subject));
      parse_arguments(subject);
    } else if (!reader_.take(".")) {
      return subject;
    } else if (reader_.is_at(Lexeme::Kind::kInteger)) {
      subject = wrap(Kind::kItem, std::move(subject));
      add(subject, parse_number());
    } else {
      subject = wrap(Kind::kAttribute, std::move(subject));
      subject.constant = Text::own(reader_.expect_name());
    }
  }
}

Expression ExpressionParser::parse_subscript(Expression subject) {
  const auto parse_bound = [&] {
    return reader_.is_at(":") || reader_.is_at("]") ? constant(None{}) : parse_expression();
  };
  Expression result = wrap(Kind::kItem, std::move(subject));
  add(result, reader_.is_at(":") ? constant(None{}) : parse_tuple());
  if (reader_.take(":")) {
    result.kind = Kind::kSlice;
    add(result, parse_bound());
    add(result, reader_.take(":") ? parse_bound() : constant(None{}));
  }
  reader_.expect("]");
  return result;
}

Expression ExpressionParser::parse_filters_and_tests(Expression subject) {
  while (true) {
    if (reader_.take("|")) {
      subject = parse_filter(std::move(subject));
    } else if (reader_.take("is")) {
      subject = parse_test(std::move(subject));
    } else if (reader_.take("(")) {
      subject = wrap(Kind::kCall, std::move(subject));
      parse_arguments(subject);
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::parse_builtin(Kind kind, Expression subject) {
  Expression result = wrap(kind, std::move(subject));
  std::string name = reader_.expect_name();
  while (reader_.take(".")) {
    name += "." + reader_.expect_name();
  }
  result.constant = Text::own(name);
  result.builtin = kind == Kind::kFilter ? find_filter(name) : find_test(name);
  if (result.builtin == nullptr) {
    unknowns_.push_back(
        {result.line, fmt::format("there is no {} named {}",
                                  kind == Kind::kFilter ? "filter" : "test", quote(name))});
  }
  return result;
}

Expression ExpressionParser::parse_filter(Expression subject) {
  Expression filter = parse_builtin(Kind::kFilter, std::move(subject));
  if (reader_.take("(")) {
    parse_arguments(filter);
  }
  return filter;
}

Expression ExpressionParser::parse_test(Expression subject) {
  const bool is_negated = reader_.take("not");
  Expression test = parse_builtin(Kind::kTest, std::move(subject));
  // One argument needs no brackets, as in `is divisibleby 3`.
  const bool ends_here =
      reader_.is_at(Lexeme::Kind::kClose) || reader_.is_at("else") || reader_.is_at("or") ||
      reader_.is_at("and") ||
      (reader_.is_at(Lexeme::Kind::kSymbol) && !reader_.is_at("[") && !reader_.is_at("{"));
  if (reader_.take("(")) {
    parse_arguments(test);
  } else if (!ends_here) {
    add(test, parse_postfix(parse_primary()));
  }
  return is_negated ? wrap(Kind::kNot, std::move(test)) : std::move(test);
}

void ExpressionParser::parse_arguments(Expression& call) {
  bool has_named = false;
  while (!reader_.take(")")) {
    if (reader_.take("*")) {
      add(call, wrap(Kind::kSpread, parse_expression()));
    } else if (reader_.take("**")) {
      add(call, wrap(Kind::kSpreadNamed, parse_expression()));
      has_named = true;
    } else if (reader_.is_at("=", 1)) {
      const Text name = Text::own(reader_.expect_name());
      reader_.expect("=");
      add(call, wrap(Kind::kNamed, parse_expression()));
      call.operands.back().constant = name;
      has_named = true;
    } else if (has_named) {
      reader_.fail("a positional argument follows a named one");
    } else {
      add(call, parse_expression());
    }
    if (!reader_.is_at(")")) {
      reader_.expect(",");
    }
  }
}

}  // namespace rung::jinja
