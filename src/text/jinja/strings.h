// Python's string algorithms, written so that every byte keeps its mark.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/utf8.h"
#include "text/jinja/text.h"
#include "text/jinja/value.h"

namespace rung::jinja {

enum class Side { kLeft, kRight, kBoth };

inline constexpr std::size_t kNotFound = std::string_view::npos;

/// The byte offset of the first match, or of the last one from kRight; otherwise kNotFound.
std::size_t find(std::string_view text, std::string_view wanted, Side from = Side::kLeft);

/// Without `characters`, these strip white space.
std::string_view strip(std::string_view text, Side side,
                       std::optional<std::string_view> characters = {});
Text strip(const Text& text, Side side, const Value& characters = None{});

/// A `separator` of none splits at white space. A negative `max_splits` or `count` is no limit.
Sequence split(const Text& text, const Value& separator, Integer max_splits, Side from);
Sequence split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, const Text& old_text, const Text& new_text, Integer count);

/// Every item must be a string.
Text join(const Text& separator, const Sequence& items);

/// Adds `fill` on `side` until there are `width` characters.
Text pad(const Text& text, Integer width, const Text& fill, Side side);

/// Markup is returned as it is.
Text escape_html(const Text& text);

/// Appends `text` with some characters replaced. `escape(character)` gives the replacement, which
/// takes the character's mark, or an empty string to keep it.
template <typename Escape>
void append_escaped(TextBuilder& output, const Text& text, const Escape& escape) {
  Budget::spend_on_characters(text.size());
  text.for_each_run([&](std::string_view run, bool is_user) {
    std::size_t done = 0;
    for (std::size_t offset = 0; offset < run.size();) {
      const Utf8Character next = decode_utf8(run.substr(offset));
      if (const std::string replacement = escape(next.code_point); !replacement.empty()) {
        output.append(run.substr(done, offset - done), is_user);
        output.append(replacement, is_user);
        done = offset + next.length;
      }
      offset += next.length;
    }
    output.append(run.substr(done), is_user);
  });
}

}  // namespace rung::jinja
