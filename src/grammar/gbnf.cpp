// XGrammar reads a dialect of its own, which lacks `.`, reads `\x41B` as one character, and has
// macros whose cost has no bound. So a caller's grammar is never passed on as it came.
#include "grammar/gbnf.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/utf8.h"

namespace rung {
namespace {

constexpr int kMaxDepth = 64;
constexpr std::uint32_t kMaxCount = 1'000'000;

class GbnfReader {
 public:
  GbnfReader(Rules& rules, std::string_view source)
      : rules_(rules), source_(source), rest_(source) {}

  Symbol read() {
    skip("\xEF\xBB\xBF");
    for (skip_blanks(); !rest_.empty(); skip_blanks()) {
      read_rule();
    }
    for (const auto& [name, rule] : named_) {
      if (!rule.is_defined) {
        rest_ = rule.first_use;
        refuse(fmt::format("the rule `{}` is not defined", name.substr(0, 80)));
      }
    }
    if (!named_.contains("root")) {
      fail(ErrorKind::kInvalidRequest, "it has no rule named `root`");
    }
    return named_["root"].symbol;
  }

 private:
  struct NamedRule {
    Symbol symbol;
    std::string_view first_use;
    bool is_defined = false;
  };

  [[noreturn]] void refuse(std::string_view complaint) const {
    const std::string_view before = source_.substr(0, source_.size() - rest_.size());
    fail(ErrorKind::kInvalidRequest, "{}, in line {}", complaint,
         std::ranges::count(before, '\n') + 1);
  }

  bool skip(std::string_view text) {
    const bool is_there = rest_.starts_with(text);
    rest_.remove_prefix(is_there ? text.size() : 0);
    return is_there;
  }

  std::string_view take_bytes(std::size_t count) {
    count = std::min(count, rest_.size());
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  void skip_blanks() {
    while (
        !take_bytes(rest_.starts_with('#') ? rest_.find('\n') : rest_.find_first_not_of(" \t\r\n"))
             .empty()) {
    }
  }

  std::string_view take_name() {
    const auto end = std::ranges::find_if_not(rest_, [](unsigned char byte) {
      return std::isalnum(byte) != 0 || byte == '-' || byte == '_';
    });
    return take_bytes(end - rest_.begin());
  }

  NamedRule& rule_named(std::string_view name) {
    const auto [entry, is_new] = named_.try_emplace(name);
    if (is_new) {
      entry->second = {.symbol = rules_.declare(), .first_use = rest_};
    }
    return entry->second;
  }

  /// A rule runs on until the next one starts, so it may be laid out over lines in any way.
  bool is_at_rule() {
    const std::string_view start = rest_;
    const bool has_name = !take_name().empty();
    skip_blanks();
    return std::exchange(rest_, start).starts_with("::=") && has_name;
  }

  void read_rule() {
    if (!is_at_rule()) {
      refuse("a rule such as `root ::= \"yes\"` was expected");
    }
    const std::string_view name = take_name();
    NamedRule& rule = rule_named(name);
    if (std::exchange(rule.is_defined, true)) {
      refuse(fmt::format("the rule `{}` is defined twice", name.substr(0, 80)));
    }
    skip_blanks();
    skip("::=");
    rules_.define(rule.symbol, read_alternatives(0));
  }

  Alternatives read_alternatives(int depth) {
    if (depth > kMaxDepth) {
      refuse(fmt::format("groups are nested more than {} deep", kMaxDepth));
    }
    Alternatives alternatives(1);
    for (skip_blanks(); !rest_.empty() && rest_.front() != ')' && !is_at_rule(); skip_blanks()) {
      Symbols& symbols = alternatives.back();
      if (skip("|")) {
        alternatives.emplace_back();
      } else if (symbols.empty() || !read_repeat(symbols.back())) {
        symbols.push_back(read_symbol(depth));
      }
    }
    return alternatives;
  }

  bool read_repeat(Symbol& symbol) {
    int least = 0;
    int most = Symbol::kUnbounded;
    if (skip("+")) {
      least = 1;
    } else if (skip("?")) {
      most = 1;
    } else if (skip("{")) {
      most = least = read_count();
      if (skip(",")) {
        skip_blanks();
        most = rest_.starts_with('}') ? Symbol::kUnbounded : read_count();
      }
      if (!skip("}") || (most != Symbol::kUnbounded && most < least)) {
        refuse("a repeat must be {n}, {n,} or {n,m}, with n at most m");
      }
    } else if (!skip("*")) {
      return false;
    }
    symbol = rules_.repeat(symbol, least, most);
    return true;
  }

  int read_count() {
    skip_blanks();
    const std::uint32_t count = to_number(take_name(), 10, kMaxCount);
    skip_blanks();
    return static_cast<int>(count);
  }

  std::uint32_t to_number(std::string_view digits, int base, std::uint32_t highest) const {
    std::uint32_t number = 0;
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    if (parsed.ec != std::errc() || parsed.ptr != digits.data() + digits.size() ||
        number > highest) {
      refuse(fmt::format("a number up to {} was expected", highest));
    }
    return number;
  }

  Symbol read_symbol(int depth) {
    if (skip("(")) {
      Symbol group = rules_.add(read_alternatives(depth + 1));
      if (!skip(")")) {
        refuse("a `)` is missing");
      }
      return group;
    }
    if (skip("\"")) {
      std::string text;
      while (!skip("\"")) {
        append_utf8(text, read_character());
      }
      return Symbol::literal(text);
    }
    if (skip("[")) {
      return Symbol::one_of(read_class());
    }
    if (skip(".")) {
      return Symbol::one_of(CharacterSet::all());
    }
    if (rest_.starts_with('<') || rest_.starts_with("!<")) {
      refuse("matching a token by its id or name is not supported");
    }
    const std::string_view name = take_name();
    if (name.empty()) {
      refuse(fmt::format("`{}` was not expected", rest_.substr(0, decode_utf8(rest_).length)));
    }
    return rule_named(name).symbol;
  }

  CharacterSet read_class() {
    const bool is_negated = skip("^");
    std::vector<CharacterRange> ranges;
    while (!skip("]")) {
      const char32_t first = read_character();
      const bool is_range = !rest_.starts_with("-]") && skip("-");
      ranges.push_back({first, is_range ? read_character() : first});
      if (ranges.back().last < first) {
        refuse("a range of characters is out of order");
      }
    }
    const CharacterSet members(std::move(ranges));
    return is_negated ? ~members : members;
  }

  char32_t read_character() {
    for (const auto& [escape, digits] : {std::pair("\\x", 2), {"\\u", 4}, {"\\U", 8}}) {
      if (skip(escape)) {
        return to_number(take_bytes(digits), 16, kLastCodePoint);
      }
    }
    for (const auto& [escape, control] : {std::pair("\\n", '\n'), {"\\r", '\r'}, {"\\t", '\t'}}) {
      if (skip(escape)) {
        return control;
      }
    }
    const bool is_escaped = skip("\\");
    if (rest_.empty()) {
      refuse("a `\"` or `]` is missing");
    }
    if (is_escaped && std::ispunct(static_cast<unsigned char>(rest_.front())) == 0) {
      refuse("GBNF has no such escape");
    }
    return decode_utf8(take_bytes(decode_utf8(rest_).length)).code_point;
  }

  Rules& rules_;
  std::string_view source_;
  std::string_view rest_;
  std::map<std::string_view, NamedRule> named_;
};

}  // namespace

Symbol add_gbnf(Rules& rules, std::string_view source) {
  return GbnfReader(rules, source).read();
}

}  // namespace rung
