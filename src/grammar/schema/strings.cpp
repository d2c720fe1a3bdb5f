#include "grammar/schema/strings.h"

#include <nlohmann/json.hpp>

#include "grammar/schema/formats.h"

namespace rung::schema {
namespace {

/// Any characters, with every escape that JSON has but for a lone surrogate.
Symbol add_free_text(Rules& rules, std::string_view ending) {
  static const Automaton escapes =
      match_whole(R"(["\\/bfnrt]|u([0-9a-cA-CefEF][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2})"
                  R"(|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})");
  const Symbol unescaped = Symbol::one_of(~CharacterSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
  const Symbol escape = rules.add(escapes);
  return rules.add_loop({{unescaped}, {Symbol::literal("\\"), escape}}, Symbol::literal(ending));
}

/// The strings that are left so far. Nothing stands for all of them.
class StringSet {
 public:
  const std::optional<Automaton>& automaton() const { return automaton_; }

  /// Returns false, and changes nothing, if the result would be too large.
  template <typename Make>
  bool narrow(const Make& make) {
    try {
      const auto& other = make();
      automaton_ = automaton_ ? *automaton_ & other : other;
      return true;
    } catch (const AutomatonError&) {
      return false;
    }
  }

  bool narrow_to(const Automaton* other) {
    return other != nullptr && narrow([other]() -> const Automaton& { return *other; });
  }

 private:
  std::optional<Automaton> automaton_;
};

StringSet gather_strings(Expander& expander, const Shape& shape, const Automaton* allowed,
                         std::vector<Keyword>& unenforced) {
  StringSet strings;
  strings.narrow_to(allowed);
  std::vector<std::string> excluded;
  for (const Node value : shape.excluded_values) {
    if (value->is_string()) {
      excluded.push_back(value->get<std::string>());
    }
  }
  if (!excluded.empty() && !strings.narrow([&] { return ~Automaton::of_words(excluded); })) {
    unenforced.push_back({"not", shape.excluded_values.front()});
  }
  for (const Term& pattern : shape.patterns) {
    if (!strings.narrow_to(expander.find_pattern(pattern, Reading::kNarrow))) {
      unenforced.push_back({"pattern", pattern.schema});
    }
  }
  for (const Keyword& format : shape.formats) {
    const auto& name = find_member(format.schema, format.name)->get_ref<const std::string&>();
    // A format is followed only in its common spelling, which a pattern may rule out.
    StringSet formatted = strings;
    if (formatted.narrow_to(find_format(name)) && !formatted.automaton()->is_empty()) {
      strings = std::move(formatted);
    } else {
      unenforced.push_back(format);
    }
  }
  const auto least = static_cast<std::size_t>(shape.length.least);
  if (least > 0 && !strings.narrow([least] { return Automaton::of_length(least); })) {
    unenforced.push_back({"minLength", shape.counted_by});
  }
  return strings;
}

}  // namespace

Symbol add_strings(Rules& rules, Expander& expander, const Shape& shape, const StringLayout& layout,
                   std::vector<Keyword>& unenforced) {
  if (shape.length.is_empty()) {
    return {};
  }
  StringSet strings = gather_strings(expander, shape, layout.allowed, unenforced);
  const std::optional<Automaton>& automaton = strings.automaton();
  const auto add = [&](std::string_view ending) {
    return automaton ? rules.add(*automaton, layout.spelling, ending)
                     : add_free_text(rules, ending);
  };
  if (!shape.length.most) {
    return add(layout.ending);
  }
  const auto most = static_cast<std::size_t>(*shape.length.most);
  if (automaton && automaton->longest().value_or(most + 1) <= most) {
    return add(layout.ending);
  }
  // Counting in the automaton makes every position a new state, with a mask of its own to compute.
  // XGrammar can count instead, provided that a string of that length may always end.
  if (!automaton || automaton->longest_unfinished().value_or(most) < most) {
    const Symbol characters = rules.cut_off_at(add(""), static_cast<int>(most));
    return rules.add({{characters, Symbol::literal(layout.ending)}});
  }
  if (!strings.narrow([most] { return Automaton::of_length(0, most); })) {
    unenforced.push_back({"maxLength", shape.counted_by});
  }
  return add(layout.ending);
}

}  // namespace rung::schema
