#include "text/jinja/format.h"

#include <algorithm>
#include <cmath>
#include <string>

#include <fmt/format.h>

#include "text/jinja/access.h"
#include "text/jinja/numbers.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace rung::jinja {
namespace {

constexpr std::size_t kMaxFloatPrecision = 400;

struct FieldStyle {
  Text fill = Text::own(" ");
  /// One of `<>^=`, or 0 for the type's own. `=` pads between the sign and the digits.
  char align = 0;
  /// What stands before a number that is not negative: `+`, a space, or 0.
  char sign = 0;
  /// What separates thousands, or 0.
  char grouping = 0;
  std::size_t width = 0;
  std::optional<std::size_t> precision;
  char type = 0;
};

// The unread part of a pattern.
struct Reader {
  Text rest;

  /// The next byte if it is one of `choices`, and otherwise 0.
  char take(std::string_view choices) {
    Budget::spend(1);
    if (rest.empty() || choices.find(rest.view()[0]) == kNotFound) {
      return 0;
    }
    return take_bytes(1).view()[0];
  }

  Text take_bytes(std::size_t count) {
    count = std::min(count, rest.size());
    Budget::spend_on_characters(count);
    Text taken = rest.slice(0, count);
    rest = rest.slice(count);
    return taken;
  }

  Text take_until(std::string_view stops) { return take_bytes(rest.view().find_first_of(stops)); }

  std::size_t take_count() {
    const Text digits = take_bytes(rest.view().find_first_not_of("0123456789"));
    return to_count(parse_integer(digits.view(), 10).value_or(0));
  }
};

bool is_one_of(char type, std::string_view types) {
  return types.find(type) != kNotFound;
}

Text align(const Text& sign, const Text& body, const FieldStyle& style, char usual) {
  const std::size_t length = sign.size() + body.character_count();
  const std::size_t missing = std::max(style.width, length) - length;
  const char side = style.align != 0 ? style.align : usual;
  const std::size_t after = side == '<' ? missing : (side == '^' ? missing - missing / 2 : 0);
  TextBuilder result;
  result.append_repeated(style.fill, side == '=' ? 0 : missing - after);
  result.append(sign);
  result.append_repeated(style.fill, side == '=' ? missing : 0);
  result.append(body);
  result.append_repeated(style.fill, after);
  return result.text();
}

Text format_text(const Text& text, const FieldStyle& style) {
  const std::size_t kept = std::min(style.precision.value_or(SIZE_MAX), text.character_count());
  return align({}, text.slice(0, text.offset_of_character(kept)), style, '<');
}

std::string number_digits(const Value& number, const FieldStyle& style) {
  if (style.type == 0 && !style.precision) {
    return std::string(to_text(number.is_float() ? number : Value(number.integer())).view());
  }
  if (is_one_of(style.type, "dxXob")) {
    return fmt::format(fmt::runtime(std::string("{:") + style.type + "}"), number.integer());
  }
  const std::size_t precision = style.precision.value_or(6);
  if (!is_one_of(style.type, "eEfFgG%") || precision > kMaxFloatPrecision) {
    fault("this format for a number is not supported");
  }
  if (style.type == '%') {
    return fmt::format("{:.{}f}%", number.number() * 100, precision);
  }
  return fmt::format(fmt::runtime(std::string("{:.{}") + style.type + "}"), number.number(),
                     precision);
}

Text format_number(const Value& number, const FieldStyle& style) {
  std::string digits = number_digits(number, style);
  Budget::spend(8 + digits.size());
  std::string sign(style.sign != 0 ? 1 : 0, style.sign);
  if (digits.starts_with('-')) {
    sign = "-";
    digits.erase(0, 1);
  }
  if (style.grouping != 0) {
    if (is_one_of(style.type, "xXob") || style.align == '=') {
      fault("this format for a number is not supported");
    }
    std::size_t end = std::min(digits.find_first_not_of("0123456789"), digits.size());
    for (; end > 3; end -= 3) {
      digits.insert(end - 3, 1, style.grouping);
    }
  }
  return align(Text::own(sign), Text::own(digits), style, '>');
}

// Reads what follows `%` or `%(key)`.
FieldStyle read_percent_style(Reader& reader) {
  std::string flags;
  while (const char flag = reader.take("-+ 0")) {
    flags += flag;
  }
  FieldStyle style;
  style.width = reader.take_count();
  if (reader.take(".")) {
    style.precision = reader.take_count();
  }
  style.type = reader.take("srdixXoeEfFgG");
  if (style.type == 0 || (style.precision && is_one_of(style.type, "dixXo"))) {
    fault("a `%` format is incomplete or not supported");
  }
  style.sign = is_one_of('+', flags) ? '+' : (is_one_of(' ', flags) ? ' ' : 0);
  style.align = is_one_of('-', flags) ? '<' : '>';
  if (style.align == '>' && is_one_of('0', flags) && !is_one_of(style.type, "sr")) {
    style.align = '=';
    style.fill = Text::own("0");
  }
  return style;
}

Text format_percent_field(const Value& value, FieldStyle style) {
  if (is_one_of(style.type, "sr")) {
    return format_text(style.type == 's' ? to_text(value) : to_repr(value), style);
  }
  if (is_one_of(style.type, "di")) {
    style.type = 'd';
    return format_number(value.is_float() ? truncate_to_integer(value.number()) : value, style);
  }
  return format_number(value, style);
}

// `spec` is what follows the colon in `{name:spec}`.
Text format_brace_field(const Value& value, const Text& spec) {
  if (spec.empty()) {
    return to_text(value);
  }
  Reader reader{spec};
  FieldStyle style;
  const std::size_t first_size = spec.character_at(0).size();
  const bool has_fill = first_size < spec.size() && is_one_of(spec.view()[first_size], "<>^=");
  if (has_fill) {
    style.fill = reader.take_bytes(first_size);
  }
  style.align = reader.take("<>^=");
  const char sign = reader.take("+- ");
  style.sign = sign == '-' ? 0 : sign;
  if (reader.take("0")) {
    style.fill = has_fill ? style.fill : Text::own("0");
    style.align = style.align == 0 && value.is_number() ? '=' : style.align;
  }
  style.width = reader.take_count();
  style.grouping = reader.take(",_");
  if (reader.take(".")) {
    style.precision = reader.take_count();
  }
  style.type = reader.take(value.is_number() ? "dxXobeEfFgG%" : "s");
  if (!reader.rest.empty()) {
    fault("the format {} is not supported for type {}", quote(spec.view()), value.type_name());
  }
  return value.is_number() ? format_number(value, style) : format_text(value.text(), style);
}

// Reads a field's name, such as `0`, `user.name` or `row[2]`, and gives what it names.
Value read_brace_argument(Reader& reader, const Arguments& arguments, std::size_t& next_position) {
  const Text name = reader.take_until(".[!:}");
  const std::optional<Integer> position =
      name.empty() ? next_position++ : parse_integer(name.view(), 10);
  Value value;
  if (position && *position >= 0 && *position < arguments.positional.size()) {
    value = arguments.positional[to_count(*position)];
  } else if (const Value* named = arguments.find_named(name.view())) {
    value = *named;
  } else {
    fault("`format` has no argument for the field {}", quote(name.view()));
  }
  while (const char opener = reader.take(".[")) {
    const Text key = reader.take_until(opener == '.' ? ".[!:}" : "]");
    if (opener == '.') {
      value = get_attribute(value, key);
    } else {
      reader.take("]");
      const std::optional<Integer> index = parse_integer(key.view(), 10);
      value = get_item(value, index ? Value(*index) : Value(key));
    }
  }
  return value;
}

void append_field(TextBuilder& output, const Text& pattern, const Value& value, const Text& field) {
  const bool is_safe = value.if_text() && value.text().is_markup();
  output.append(pattern.is_markup() && !is_safe ? escape_html(field) : field);
}

}  // namespace

Text format_with_percent(const Text& pattern, const Value& values) {
  const Sequence* given = values.if_sequence();
  const Sequence items = given && given->is_tuple() ? *given : Sequence::tuple({values});
  std::size_t used = 0;
  TextBuilder output;
  Reader reader{pattern};
  for (output.append(reader.take_until("%")); reader.take("%");
       output.append(reader.take_until("%"))) {
    if (reader.rest.view().starts_with('%')) {
      output.append(reader.take_bytes(1));
      continue;
    }
    Value value;
    if (reader.take("(")) {
      const Text key = reader.take_until(")");
      const Value* found = values.dict().find(key);
      if (found == nullptr || !reader.take(")")) {
        fault("the format has no value for {}", quote(key.view()));
      }
      value = *found;
    } else if (used < items.size()) {
      value = items[used++];
    } else {
      fault("the format has more fields than values");
    }
    append_field(output, pattern, value, format_percent_field(value, read_percent_style(reader)));
  }
  // Python lets anything that could be a mapping go unused.
  const bool may_go_unused =
      values.if_dict() || values.is_undefined() || (given && !given->is_tuple());
  if (used < items.size() && !may_go_unused) {
    fault("the format has more values than fields");
  }
  return output.text().as_markup(pattern.is_markup());
}

Text format_with_braces(const Text& pattern, const Arguments& arguments) {
  std::size_t next_position = 0;
  TextBuilder output;
  Reader reader{pattern};
  for (output.append(reader.take_until("{}")); const char brace = reader.take("{}");
       output.append(reader.take_until("{}"))) {
    if (reader.rest.view().starts_with(brace)) {
      output.append(reader.take_bytes(1));
      continue;
    }
    if (brace == '}') {
      fault("the format has a single `}}`");
    }
    Value value = read_brace_argument(reader, arguments, next_position);
    if (reader.take("!")) {
      const char conversion = reader.take("rs");
      if (conversion == 0) {
        fault("only `!r` and `!s` are supported in a format");
      }
      value = conversion == 'r' ? to_repr(value) : to_text(value);
    }
    const Text spec = reader.take(":") ? reader.take_until("{}") : Text();
    if (!reader.take("}")) {
      fault("a field of the format is not closed, or holds another field");
    }
    append_field(output, pattern, value, format_brace_field(value, spec));
  }
  return output.text().as_markup(pattern.is_markup());
}

}  // namespace rung::jinja
