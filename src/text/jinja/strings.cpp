#include "text/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "text/jinja/characters.h"

namespace rung::jinja {
namespace {

std::string_view edge_character(std::string_view text, Side side) {
  if (side == Side::kLeft) {
    return text.substr(0, decode_utf8(text).length);
  }
  std::size_t begin = text.size() - 1;
  while (begin > 0 && (static_cast<unsigned char>(text[begin]) & 0xC0) == 0x80) {
    --begin;
  }
  return text.substr(begin);
}

bool is_blank(std::string_view character) {
  return is_space(decode_utf8(character).code_point);
}

template <typename Predicate>
std::string_view drop_while(std::string_view text, Side side, const Predicate& should_drop) {
  while (!text.empty()) {
    Budget::spend(1);
    const std::string_view character = edge_character(text, side);
    if (!should_drop(character)) {
      break;
    }
    if (side == Side::kLeft) {
      text.remove_prefix(character.size());
    } else {
      text.remove_suffix(character.size());
    }
  }
  return text;
}

std::size_t find_last(std::string_view text, std::string_view wanted) {
  for (std::size_t end = text.size(); end >= wanted.size(); --end) {
    const bool may_match = text[end - 1] == wanted.back();
    Budget::spend_on_bytes(may_match ? wanted.size() : 0);
    if (may_match && text.substr(0, end).ends_with(wanted)) {
      return end - wanted.size();
    }
  }
  return kNotFound;
}

// Where the separator nearest to one end lies. Without one, any white space separates.
std::optional<ByteRange> find_separator(std::string_view text, const Text* separator, Side from) {
  if (separator != nullptr) {
    const std::size_t begin = find(text, separator->view(), from);
    if (begin == kNotFound) {
      return std::nullopt;
    }
    return ByteRange{begin, begin + separator->size()};
  }
  const std::string_view rest =
      drop_while(text, from, [](std::string_view character) { return !is_blank(character); });
  const std::size_t edge = from == Side::kLeft ? text.size() - rest.size() : rest.size();
  return ByteRange{edge, edge};
}

bool ends_line(char32_t character) {
  return (character >= '\n' && character <= '\r') || (character >= 0x1C && character <= 0x1E) ||
         character == 0x85 || character == 0x2028 || character == 0x2029;
}

std::string html_entity(char32_t character) {
  switch (character) {
    case '&':
      return "&amp;";
    case '<':
      return "&lt;";
    case '>':
      return "&gt;";
    case '"':
      return "&#34;";
    case '\'':
      return "&#39;";
    default:
      return {};
  }
}

}  // namespace

std::size_t find(std::string_view text, std::string_view wanted, Side from) {
  if (wanted.size() > text.size()) {
    return kNotFound;
  }
  if (wanted.empty()) {
    return from == Side::kLeft ? 0 : text.size();
  }
  if (from == Side::kRight) {
    return find_last(text, wanted);
  }
  // Unlike string_view::find, memmem is linear whatever the two strings are.
  const void* match = memmem(text.data(), text.size(), wanted.data(), wanted.size());
  const std::size_t offset = match ? static_cast<const char*>(match) - text.data() : kNotFound;
  Budget::spend_on_bytes(4 * (match ? offset + wanted.size() : text.size()));
  return offset;
}

std::string_view strip(std::string_view text, Side side,
                       std::optional<std::string_view> characters) {
  if (side == Side::kBoth) {
    return strip(strip(text, Side::kLeft, characters), Side::kRight, characters);
  }
  return drop_while(text, side, [&](std::string_view character) {
    return characters ? find(*characters, character) != kNotFound : is_blank(character);
  });
}

Text strip(const Text& text, Side side, const Value& characters) {
  const std::string_view kept = characters.is_none()
                                    ? strip(text.view(), side)
                                    : strip(text.view(), side, characters.text().view());
  const std::size_t begin = kept.data() - text.view().data();
  return text.slice(begin, begin + kept.size()).as_markup(text.is_markup());
}

Sequence split(const Text& text, const Value& separator, Integer max_splits, Side from) {
  const Text* exact = separator.is_none() ? nullptr : &separator.text();
  if (exact != nullptr && exact->empty()) {
    fault("cannot split at an empty separator");
  }
  Sequence parts;
  Text rest = text;
  for (Integer splits = 0;; ++splits) {
    if (exact == nullptr) {
      rest = strip(rest, from);
      if (rest.empty()) {
        break;
      }
    }
    const std::optional<ByteRange> gap =
        splits == max_splits ? std::nullopt : find_separator(rest.view(), exact, from);
    if (!gap) {
      parts.push_back(rest.as_markup(text.is_markup()));
      break;
    }
    const Text before = rest.slice(0, gap->begin);
    const Text after = rest.slice(gap->end);
    parts.push_back((from == Side::kLeft ? before : after).as_markup(text.is_markup()));
    rest = from == Side::kLeft ? after : before;
  }
  return from == Side::kLeft ? parts : parts.reversed();
}

Sequence split_lines(const Text& text, bool keep_ends) {
  Budget::spend_on_characters(text.size());
  const std::string_view bytes = text.view();
  Sequence lines;
  std::size_t begin = 0;
  for (std::size_t offset = 0; offset < bytes.size();) {
    const Utf8Character next = decode_utf8(bytes.substr(offset));
    const std::size_t end = offset + (bytes.substr(offset).starts_with("\r\n") ? 2 : next.length);
    if (ends_line(next.code_point)) {
      lines.push_back(text.slice(begin, keep_ends ? end : offset));
      begin = end;
    }
    offset = end;
  }
  if (begin < bytes.size()) {
    lines.push_back(text.slice(begin));
  }
  return lines;
}

Text replace(const Text& text, const Text& old_text, const Text& new_text, Integer count) {
  TextBuilder result;
  Text rest = text;
  for (Integer done = 0; done != count; ++done) {
    std::size_t offset = find(rest.view(), old_text.view());
    if (old_text.empty() && done > 0) {
      // An empty string matches once between each two characters.
      offset = rest.empty() ? kNotFound : rest.character_at(0).size();
    }
    if (offset == kNotFound) {
      break;
    }
    result.append(rest.slice(0, offset));
    result.append(new_text);
    rest = rest.slice(offset + old_text.size());
  }
  return concatenate(result.text(), rest);
}

Text join(const Text& separator, const Sequence& items) {
  Budget::spend(items.size());
  TextBuilder result;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (index > 0) {
      result.append(separator);
    }
    const Text item = items[index].text();
    result.append(separator.is_markup() ? escape_html(item) : item);
  }
  return result.text().as_markup(separator.is_markup());
}

Text pad(const Text& text, Integer width, const Text& fill, Side side) {
  if (fill.character_count() != 1) {
    fault("the fill must be exactly one character");
  }
  const std::size_t length = text.character_count();
  const std::size_t missing = std::max(to_count(width), length) - length;
  std::size_t before = side == Side::kLeft ? missing : 0;
  if (side == Side::kBoth) {
    // Python puts an odd space on the left only when the width is odd.
    before = missing / 2 + (missing & to_count(width) & 1);
  }
  TextBuilder result;
  result.append_repeated(fill, before);
  result.append(text);
  result.append_repeated(fill, missing - before);
  return result.text().as_markup(text.is_markup());
}

Text escape_html(const Text& text) {
  if (text.is_markup()) {
    return text;
  }
  TextBuilder result;
  append_escaped(result, text, html_entity);
  return result.text().as_markup();
}

}  // namespace rung::jinja
