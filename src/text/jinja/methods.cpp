#include "text/jinja/methods.h"

#include <algorithm>
#include <span>

#include "text/jinja/access.h"
#include "text/jinja/characters.h"
#include "text/jinja/compare.h"
#include "text/jinja/format.h"
#include "text/jinja/iteration.h"
#include "text/jinja/object.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace rung::jinja {
namespace {

// The part of a string that a search's `start` and `end` arguments select.
struct Window {
  Value wanted;
  Text text;
  std::size_t first_character = 0;
  /// Nothing is found there, not even an empty string.
  bool is_past_the_end = false;
};

Window search_window(const Value& subject, const Arguments& arguments) {
  const auto [wanted, start, end] = arguments.bind({{"sub"}, {"start", None{}}, {"end", None{}}});
  if (start.is_none() && end.is_none()) {
    return {wanted, subject.text()};
  }
  const std::size_t first = start.is_none() ? 0 : *get_slice(subject, 0, start, None{}).length();
  const std::size_t last = *get_slice(subject, 0, end, None{}).length();
  return {wanted, get_slice(subject, start, end, None{}).text(), first,
          first > last || (!start.is_none() && start.integer() > last)};
}

template <Side Edge>
Value has_affix(const Value& subject, const Arguments& arguments) {
  const Window window = search_window(subject, arguments);
  const auto matches = [&](const Value& choice) {
    const std::string_view affix = choice.text().view();
    const std::string_view text = window.text.view();
    Budget::spend_on_bytes(affix.size());
    return !window.is_past_the_end &&
           (Edge == Side::kLeft ? text.starts_with(affix) : text.ends_with(affix));
  };
  const Sequence* choices = window.wanted.if_sequence();
  if (choices == nullptr || !choices->is_tuple()) {
    return matches(window.wanted);
  }
  for (Cursor cursor(*choices); const auto choice = cursor.next();) {
    if (matches(*choice)) {
      return true;
    }
  }
  return false;
}

template <Side Edge>
Value remove_affix(const Value& subject, const Arguments& arguments) {
  const auto [affix] = arguments.bind({{"affix"}});
  const Text& text = subject.text();
  const std::size_t size = affix.text().size();
  if (!has_affix<Edge>(subject, {Sequence::tuple({affix})}).is_true()) {
    return subject;
  }
  return Edge == Side::kLeft ? text.slice(size) : text.slice(0, text.size() - size);
}

template <Side From, bool MustFind>
Value find_text(const Value& subject, const Arguments& arguments) {
  const Window window = search_window(subject, arguments);
  const std::size_t offset = find(window.text.view(), window.wanted.text().view(), From);
  if (offset != kNotFound && !window.is_past_the_end) {
    return window.first_character + window.text.slice(0, offset).character_count();
  }
  if (MustFind) {
    fault("`index` did not find the substring");
  }
  return -1;
}

Value count_text(const Value& subject, const Arguments& arguments) {
  const Window window = search_window(subject, arguments);
  if (window.wanted.text().empty()) {
    return window.is_past_the_end ? 0 : window.text.character_count() + 1;
  }
  return split(window.text, window.wanted, -1, Side::kLeft).size() - 1;
}

template <Side Edge>
Value strip_text(const Value& subject, const Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", None{}}});
  return strip(subject.text(), Edge, characters);
}

template <Side From>
Value split_text(const Value& subject, const Arguments& arguments) {
  const auto [separator, max_splits] = arguments.bind({{"sep", None{}}, {"maxsplit", -1}});
  return split(subject.text(), separator, max_splits.integer(), From);
}

Value split_text_lines(const Value& subject, const Arguments& arguments) {
  const auto [keep_ends] = arguments.bind({{"keepends", false}});
  return split_lines(subject.text(), keep_ends.is_true());
}

template <Side From>
Value partition(const Value& subject, const Arguments& arguments) {
  const auto [separator] = arguments.bind({{"sep"}});
  const Text& text = subject.text();
  const Sequence parts = split(text, separator.text(), 1, From);
  if (parts.size() == 1) {
    return From == Side::kLeft ? Sequence::tuple({text, "", ""}) : Sequence::tuple({"", "", text});
  }
  // The middle is cut from the subject, so that it keeps the subject's marks.
  const std::size_t begin = parts[0].text().size();
  return Sequence::tuple({parts[0], text.slice(begin, begin + separator.text().size()), parts[1]});
}

Value replace_text(const Value& subject, const Arguments& arguments) {
  const auto [old_text, new_text, count] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  const bool is_markup = subject.text().is_markup();
  const Text replacement = is_markup ? escape_html(new_text.text()) : new_text.text();
  return replace(subject.text(), old_text.text(), replacement, count.integer())
      .as_markup(is_markup);
}

Value join_items(const Value& subject, const Arguments& arguments) {
  const auto [items] = arguments.bind({{"iterable"}});
  return join(subject.text(), to_list(items));
}

Value format_text(const Value& subject, const Arguments& arguments) {
  return format_with_braces(subject.text(), arguments);
}

template <Side FillSide>
Value pad_text(const Value& subject, const Arguments& arguments) {
  const auto [width, fill] = arguments.bind({{"width"}, {"fillchar", " "}});
  return pad(subject.text(), width.integer(), fill.text(), FillSide);
}

Value pad_with_zeros(const Value& subject, const Arguments& arguments) {
  const auto [width] = arguments.bind({{"width"}});
  const Text& text = subject.text();
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  const Integer rest_width = Integer{to_count(width.integer())} - sign;
  return concatenate(text.slice(0, sign),
                     pad(text.slice(sign), rest_width, Text::own("0"), Side::kLeft));
}

template <LetterCase Wanted>
Value with_case(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return change_case(subject.text(), Wanted);
}

template <bool (*Belongs)(char32_t)>
Value consists_of(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return all_characters_are(subject.text().view(), Belongs);
}

template <bool (*HasCase)(std::string_view)>
Value has_case(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return HasCase(subject.text().view());
}

Value is_ascii(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return subject.text().character_count() == subject.text().size();
}

Value get_key(const Value& subject, const Arguments& arguments) {
  if (!arguments.named.empty()) {
    fault("`get` takes no named arguments");
  }
  const auto [key, fallback] = arguments.bind({{"key"}, {"default", None{}}});
  const Value* found = subject.dict().find(key);
  return found ? *found : fallback;
}

template <Sequence::Kind View>
Value view_dict(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return subject.dict().view(View);
}

Value copy(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return subject;
}

Value count_items(const Value& subject, const Arguments& arguments) {
  const auto [wanted] = arguments.bind({{"value"}});
  std::size_t count = 0;
  for (Cursor cursor(subject); const auto item = cursor.next();) {
    count += equal(*item, wanted) ? 1 : 0;
  }
  return count;
}

Value index_of_item(const Value& subject, const Arguments& arguments) {
  const auto [wanted] = arguments.bind({{"value"}});
  std::size_t index = 0;
  for (Cursor cursor(subject); const auto item = cursor.next(); ++index) {
    if (equal(*item, wanted)) {
      return index;
    }
  }
  fault("`index` did not find the item");
}

// An entry without a function is one that Python has and rung does not. It is still defined, so
// that a template takes the same branches, and calling it is an error.
constexpr Builtin kTextMethods[] = {
    {"startswith", has_affix<Side::kLeft>},
    {"endswith", has_affix<Side::kRight>},
    {"split", split_text<Side::kLeft>},
    {"rsplit", split_text<Side::kRight>},
    {"splitlines", split_text_lines},
    {"strip", strip_text<Side::kBoth>},
    {"lstrip", strip_text<Side::kLeft>},
    {"rstrip", strip_text<Side::kRight>},
    {"removeprefix", remove_affix<Side::kLeft>},
    {"removesuffix", remove_affix<Side::kRight>},
    {"partition", partition<Side::kLeft>},
    {"rpartition", partition<Side::kRight>},
    {"find", find_text<Side::kLeft, false>},
    {"rfind", find_text<Side::kRight, false>},
    {"index", find_text<Side::kLeft, true>},
    {"rindex", find_text<Side::kRight, true>},
    {"count", count_text},
    {"replace", replace_text},
    {"join", join_items},
    {"format", format_text},
    {"ljust", pad_text<Side::kRight>},
    {"rjust", pad_text<Side::kLeft>},
    {"center", pad_text<Side::kBoth>},
    {"zfill", pad_with_zeros},
    {"lower", with_case<LetterCase::kLower>},
    {"upper", with_case<LetterCase::kUpper>},
    {"capitalize", with_case<LetterCase::kCapitalized>},
    {"title", with_case<LetterCase::kTitle>},
    {"isalnum", consists_of<is_letter_or_number>},
    {"isalpha", consists_of<is_letter>},
    {"isdecimal", consists_of<is_decimal>},
    {"isdigit", consists_of<is_decimal>},
    {"isspace", consists_of<is_space>},
    {"islower", has_case<is_lower_case>},
    {"isupper", has_case<is_upper_case>},
    {"isascii", is_ascii},
    {"casefold"},
    {"encode"},
    {"expandtabs"},
    {"format_map"},
    {"isidentifier"},
    {"isnumeric"},
    {"isprintable"},
    {"istitle"},
    {"maketrans"},
    {"swapcase"},
    {"translate"},
};

constexpr Builtin kDictMethods[] = {
    {"get", get_key},
    {"items", view_dict<Sequence::Kind::kItems>},
    {"keys", view_dict<Sequence::Kind::kKeys>},
    {"values", view_dict<Sequence::Kind::kValues>},
    {"copy", copy},
    {"fromkeys"},
};

constexpr Builtin kSequenceMethods[] = {
    {"count", count_items},
    {"index", index_of_item},
    {"copy", copy},
};

constexpr std::string_view kDictChangers[] = {"clear", "pop", "popitem", "setdefault", "update"};
constexpr std::string_view kListChangers[] = {"append", "clear",  "extend",  "insert",
                                              "pop",    "remove", "reverse", "sort"};

std::span<const Builtin> methods_of(const Value& subject) {
  if (subject.if_dict()) {
    return kDictMethods;
  }
  if (subject.if_text()) {
    return kTextMethods;
  }
  if (subject.if_sequence() && !subject.if_sequence()->is_dict_view()) {
    return kSequenceMethods;
  }
  return {};
}

}  // namespace

bool is_forbidden_method(const Value& subject, std::string_view name) {
  std::span<const std::string_view> changers;
  if (subject.if_dict()) {
    changers = kDictChangers;
  } else if (subject.if_sequence()) {
    changers = kListChangers;
  }
  return std::find(changers.begin(), changers.end(), name) != changers.end();
}

std::optional<Value> find_method(const Value& subject, const Text& name) {
  if (is_forbidden_method(subject, name.view())) {
    return Undefined{name};
  }
  const Builtin* method = find_builtin(methods_of(subject), name.view());
  if (method == nullptr) {
    return std::nullopt;
  }
  const auto call = [method, subject](const Arguments& arguments) {
    if (method->apply == nullptr) {
      fault("the method {} is not supported", quote(method->name));
    }
    return method->apply(subject, arguments);
  };
  return make_function(call, subject);
}

}  // namespace rung::jinja
