#include "text/jinja/print.h"

#include <cmath>
#include <cstdint>

#include <fmt/format.h>

#include "text/jinja/characters.h"
#include "text/jinja/compare.h"
#include "text/jinja/dict.h"
#include "text/jinja/object.h"
#include "text/jinja/strings.h"

namespace rung::jinja {
namespace {

std::string number_repr(const Value& number) {
  Budget::spend(4);
  if (!number.is_float()) {
    return fmt::format("{}", number.integer());
  }
  if (std::isnan(number.number())) {
    return "nan";
  }
  // fmt picks the shortest digits, and turns to exponents at the same sizes as Python.
  const std::string digits = fmt::format("{}", number.number());
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

// The escapes that Python and JSON share.
std::string short_escape(char32_t character, char delimiter) {
  switch (character) {
    case '\\':
      return "\\\\";
    case '\n':
      return "\\n";
    case '\r':
      return "\\r";
    case '\t':
      return "\\t";
    default:
      return character == char32_t(delimiter) ? std::string{'\\', delimiter} : std::string();
  }
}

std::string python_escape(char32_t character, char delimiter) {
  std::string escape = short_escape(character, delimiter);
  if (!escape.empty() || is_printable(character)) {
    return escape;
  }
  const std::uint32_t code = character;
  if (code <= 0xFF) {
    return fmt::format("\\x{:02x}", code);
  }
  return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(char32_t character, bool ascii_only) {
  const std::uint32_t code = character;
  std::string escape = short_escape(character, '"');
  if (!escape.empty() || (code >= ' ' && (code <= '~' || !ascii_only))) {
    return escape;
  }
  if (code == '\b' || code == '\f') {
    return code == '\b' ? "\\b" : "\\f";
  }
  if (code <= 0xFFFF) {
    return fmt::format("\\u{:04x}", code);
  }
  const std::uint32_t beyond = code - 0x10000;
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + (beyond >> 10), 0xDC00 + (beyond & 0x3FF));
}

void append_repr(TextBuilder& output, const Value& value);

void append_text_repr(TextBuilder& output, const Text& text) {
  const bool has_only_single_quotes =
      text.view().find('\'') != kNotFound && text.view().find('"') == kNotFound;
  const std::string_view delimiter = has_only_single_quotes ? "\"" : "'";
  output.append_own(text.is_markup() ? "Markup(" : "");
  output.append_own(delimiter);
  append_escaped(output, text, [&](char32_t next) { return python_escape(next, delimiter[0]); });
  output.append_own(delimiter);
  output.append_own(text.is_markup() ? ")" : "");
}

void append_sequence_repr(TextBuilder& output, const Sequence& items) {
  if (items.kind() == Sequence::Kind::kRange) {
    const Integer start = items.empty() ? 0 : items[0].integer();
    const Integer step = items.size() < 2 ? 1 : items[1].integer() - start;
    output.append_own(fmt::format("range({}, {}", start, start + step * items.size()));
    output.append_own(step == 1 ? ")" : fmt::format(", {})", step));
  } else if (items.is_dict_view()) {
    output.append_own(fmt::format("{}(", Value(items).type_name()));
    append_sequence_repr(output, items.as(Sequence::Kind::kList));
    output.append_own(")");
  } else {
    output.append_own(items.is_tuple() ? "(" : "[");
    for (std::size_t index = 0; index < items.size(); ++index) {
      output.append_own(index > 0 ? ", " : "");
      append_repr(output, items[index]);
    }
    output.append_own(items.is_tuple() && items.size() == 1 ? "," : "");
    output.append_own(items.is_tuple() ? ")" : "]");
  }
}

void append_repr(TextBuilder& output, const Value& value) {
  Budget::check_stack();
  if (const Text* text = value.if_text()) {
    append_text_repr(output, *text);
  } else if (value.is_bool()) {
    output.append_own(value.is_true() ? "True" : "False");
  } else if (value.is_number()) {
    output.append_own(number_repr(value));
  } else if (const Sequence* items = value.if_sequence()) {
    append_sequence_repr(output, *items);
  } else if (const Dict* dict = value.if_dict()) {
    output.append_own("{");
    for (const Dict::Entry& entry : dict->entries()) {
      output.append_own(&entry == dict->entries().data() ? "" : ", ");
      append_repr(output, entry.key);
      output.append_own(": ");
      append_repr(output, entry.value);
    }
    output.append_own("}");
  } else if (const auto* space = dynamic_cast<const Namespace*>(value.if_object())) {
    output.append_own("<Namespace ");
    append_repr(output, space->members());
    output.append_own(">");
  } else if (value.if_object()) {
    // Python adds an address, which no prompt can depend on.
    output.append_own(fmt::format("<{}>", value.type_name()));
  } else {
    output.append_own(value.is_none() ? "None" : "Undefined");
  }
}

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  void write(const Value& value) {
    const Sequence* items = value.if_sequence();
    if (const Text* text = value.if_text()) {
      write_string(*text);
    } else if (const Dict* dict = value.if_dict()) {
      write_dict(*dict);
    } else if (items != nullptr && items->is_list_or_tuple()) {
      write_list("[", items->size(), "]", [&](std::size_t index) { write((*items)[index]); });
    } else {
      output_.append_own(scalar(value));
    }
  }

  Text text() const { return output_.text(); }

 private:
  static std::string scalar(const Value& value) {
    if (value.is_none()) {
      return "null";
    }
    if (value.is_bool()) {
      return value.is_true() ? "true" : "false";
    }
    if (!value.is_number()) {
      value.fail_as_not("something that JSON can hold");
    }
    if (std::isinf(value.number())) {
      return value.number() < 0 ? "-Infinity" : "Infinity";
    }
    return std::isnan(value.number()) ? "NaN" : number_repr(value);
  }

  void write_string(const Text& text) {
    output_.append_own("\"");
    append_escaped(output_, text,
                   [&](char32_t next) { return json_escape(next, style_.ascii_only); });
    output_.append_own("\"");
  }

  void write_dict(const Dict& dict) {
    Sequence order = Sequence::range(0, 1, dict.size());
    if (style_.sort_keys) {
      order = sort_by(order, dict.view(Sequence::Kind::kKeys), false);
    }
    write_list("{", dict.size(), "}", [&](std::size_t index) {
      const auto& [key, value] = dict.entries()[to_count(order[index].integer())];
      write_string(key.if_text() ? key.text() : Text::own(scalar(key)));
      output_.append(style_.key_separator);
      write(value);
    });
  }

  template <typename WriteItem>
  void write_list(std::string_view open, std::size_t count, std::string_view close,
                  const WriteItem& write_item) {
    output_.append_own(open);
    ++level_;
    for (std::size_t index = 0; index < count; ++index) {
      if (index > 0) {
        output_.append(style_.item_separator);
      }
      start_line();
      write_item(index);
    }
    --level_;
    if (count > 0) {
      start_line();
    }
    output_.append_own(close);
  }

  void start_line() {
    if (style_.indent) {
      output_.append_own("\n");
      output_.append_repeated(*style_.indent, level_);
    }
  }

  const JsonStyle& style_;
  TextBuilder output_;
  std::size_t level_ = 0;
};

}  // namespace

Text to_text(const Value& value) {
  if (const Text* text = value.if_text()) {
    return *text;
  }
  return value.is_undefined() ? Text() : to_repr(value);
}

Text to_repr(const Value& value) {
  TextBuilder output;
  append_repr(output, value);
  return output.text();
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value);
  return writer.text();
}

std::string quote(std::string_view name) {
  constexpr std::size_t kMaxBytes = 60;
  return fmt::format("`{}{}`", repair_utf8(name.substr(0, kMaxBytes)),
                     name.size() > kMaxBytes ? "..." : "");
}

}  // namespace rung::jinja
