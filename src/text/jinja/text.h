// A template's string: valid UTF-8 that knows which of its bytes are the user's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/budget.h"
#include "text/marked_text.h"

namespace rung::jinja {

/// Bytes that only ever grow, so that any number of strings can be windows on them.
struct TextBuffer {
  std::string bytes;
  std::vector<ByteRange> user_ranges;
  /// How many characters start before each block of 64 bytes. Built when first needed.
  std::vector<std::uint32_t> character_index;
  MemoryCharge charge;
};

/// Immutable. Copying and slicing take constant time.
class Text {
 public:
  Text() = default;

  /// The template's own words. Never pass bytes taken from another Text: they would lose their
  /// marks. Use `slice` or a TextBuilder for those.
  static Text own(std::string_view bytes);

  /// Valid until the next `concatenate`, which may move the buffer.
  std::string_view view() const {
    return buffer_ ? std::string_view(buffer_->bytes.data() + begin_, size_) : std::string_view();
  }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  /// In bytes, at the boundaries of characters.
  Text slice(std::size_t begin, std::size_t end) const;
  Text slice(std::size_t begin) const { return slice(begin, size_); }

  /// The character that starts at a byte offset.
  Text character_at(std::size_t offset) const;
  std::size_t character_count() const;
  /// The byte offset of a character; `index` is at most `character_count()`.
  std::size_t offset_of_character(std::size_t index) const;

  /// Jinja's Markup, which `safe` makes: `+` escapes HTML in a plain string that is added to it.
  bool is_markup() const { return is_markup_; }
  Text as_markup(bool is_markup = true) const;

  /// Calls `visit(bytes, is_user)` on each stretch of one origin, in order.
  template <typename Visit>
  void for_each_run(const Visit& visit) const {
    const std::string_view bytes = view();
    std::size_t done = 0;
    for (const ByteRange& range : overlapping_ranges()) {
      const std::size_t begin = std::max<std::size_t>(range.begin, begin_) - begin_;
      const std::size_t end = std::min<std::size_t>(range.end - begin_, size_);
      if (done < begin) {
        visit(bytes.substr(done, begin - done), false);
      }
      visit(bytes.substr(begin, end - begin), true);
      done = end;
    }
    if (done < size_) {
      visit(bytes.substr(done), false);
    }
  }

  bool has_user_bytes() const { return !overlapping_ranges().empty(); }
  MarkedText to_marked_text() const;

  /// Where `left` ends its buffer this costs only the size of `right`, which keeps a loop over
  /// `ns.prompt = ns.prompt + ...` linear.
  friend Text concatenate(const Text& left, const Text& right);

 private:
  friend class TextBuilder;

  std::span<const ByteRange> overlapping_ranges() const;

  std::shared_ptr<TextBuffer> buffer_;
  std::uint32_t begin_ = 0;
  std::uint32_t size_ = 0;
  bool is_markup_ = false;
};

class TextBuilder {
 public:
  void append(const Text& text);
  void append(std::string_view bytes, bool is_user);
  void append_own(std::string_view bytes) { append(bytes, false); }
  void append_repeated(const Text& text, std::size_t count);

  std::size_t size() const { return buffer_ ? buffer_->bytes.size() : 0; }

  /// What has been appended so far. Append no more once the result has been concatenated.
  Text text() const;

 private:
  friend Text concatenate(const Text& left, const Text& right);

  std::shared_ptr<TextBuffer> buffer_;
};

}  // namespace rung::jinja
