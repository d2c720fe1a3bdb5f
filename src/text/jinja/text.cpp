#include "text/jinja/text.h"

#include "base/utf8.h"

namespace rung::jinja {
namespace {

constexpr std::size_t kBlockBytes = 64;

bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) != 0x80;
}

std::size_t count_characters(std::string_view bytes) {
  return std::count_if(bytes.begin(), bytes.end(), starts_character);
}

void extend_character_index(TextBuffer& buffer) {
  std::vector<std::uint32_t>& index = buffer.character_index;
  if (index.empty()) {
    index.push_back(0);
  }
  const std::string_view bytes = buffer.bytes;
  while (index.size() * kBlockBytes <= bytes.size()) {
    Budget::spend(2);
    const std::string_view block = bytes.substr((index.size() - 1) * kBlockBytes, kBlockBytes);
    index.push_back(index.back() + count_characters(block));
  }
}

std::size_t characters_before(TextBuffer& buffer, std::size_t offset) {
  extend_character_index(buffer);
  const std::size_t block = offset / kBlockBytes;
  const std::string_view rest =
      std::string_view(buffer.bytes).substr(block * kBlockBytes, offset % kBlockBytes);
  return buffer.character_index[block] + count_characters(rest);
}

std::size_t skip_characters(std::string_view bytes, std::size_t offset, std::size_t count) {
  for (; offset < bytes.size(); ++offset) {
    if (starts_character(bytes[offset])) {
      if (count == 0) {
        break;
      }
      --count;
    }
  }
  return offset;
}

}  // namespace

Text Text::own(std::string_view bytes) {
  TextBuilder builder;
  builder.append_own(bytes);
  Text text = builder.text();
  if (text.size() > kBlockBytes && !text.buffer_->charge.belongs_to_a_render()) {
    // Threads share a constant, so nothing in it may be left to build later.
    extend_character_index(*text.buffer_);
  }
  return text;
}

Text Text::slice(std::size_t begin, std::size_t end) const {
  Text part;
  if (begin < end) {
    part.buffer_ = buffer_;
    part.begin_ = begin_ + begin;
    part.size_ = end - begin;
  }
  return part;
}

Text Text::character_at(std::size_t offset) const {
  return slice(offset, offset + decode_utf8(view().substr(offset)).length);
}

std::size_t Text::character_count() const {
  if (size_ <= kBlockBytes) {
    return count_characters(view());
  }
  return characters_before(*buffer_, begin_ + size_) - characters_before(*buffer_, begin_);
}

std::size_t Text::offset_of_character(std::size_t index) const {
  if (size_ <= kBlockBytes) {
    return skip_characters(view(), 0, index);
  }
  const std::size_t wanted = characters_before(*buffer_, begin_) + index;
  const std::vector<std::uint32_t>& blocks = buffer_->character_index;
  const std::size_t block =
      std::upper_bound(blocks.begin(), blocks.end(), wanted) - blocks.begin() - 1;
  return skip_characters(buffer_->bytes, block * kBlockBytes, wanted - blocks[block]) - begin_;
}

Text Text::as_markup(bool is_markup) const {
  Text copy = *this;
  copy.is_markup_ = is_markup;
  return copy;
}

std::span<const ByteRange> Text::overlapping_ranges() const {
  if (empty()) {
    return {};
  }
  const std::vector<ByteRange>& ranges = buffer_->user_ranges;
  const auto first = std::partition_point(
      ranges.begin(), ranges.end(), [&](const ByteRange& range) { return range.end <= begin_; });
  const auto last = std::partition_point(
      first, ranges.end(), [&](const ByteRange& range) { return range.begin < begin_ + size_; });
  return {first, last};
}

MarkedText Text::to_marked_text() const {
  MarkedText marked{.text = std::string(view())};
  std::size_t offset = 0;
  for_each_run([&](std::string_view bytes, bool is_user) {
    if (is_user) {
      marked.user_ranges.push_back({offset, offset + bytes.size()});
    }
    offset += bytes.size();
  });
  return marked;
}

Text concatenate(const Text& left, const Text& right) {
  if (left.empty() || right.empty()) {
    return (left.empty() ? right : left).as_markup(false);
  }
  const TextBuffer& buffer = *left.buffer_;
  // A short window on a long buffer is copied, so that it does not count as a long string.
  const bool grows_in_place = buffer.charge.belongs_to_a_render() &&
                              left.begin_ + left.size_ == buffer.bytes.size() &&
                              left.begin_ <= left.size_ && left.buffer_ != right.buffer_;
  TextBuilder builder;
  if (grows_in_place) {
    builder.buffer_ = left.buffer_;
  } else {
    builder.append(left);
  }
  builder.append(right);
  return builder.text().slice(grows_in_place ? left.begin_ : 0);
}

void TextBuilder::append(const Text& text) {
  text.for_each_run([&](std::string_view bytes, bool is_user) { append(bytes, is_user); });
}

void TextBuilder::append(std::string_view bytes, bool is_user) {
  if (bytes.empty()) {
    return;
  }
  const std::size_t begin = size();
  Budget::check_text_size(begin + bytes.size());
  Budget::spend_on_bytes(bytes.size());
  if (!buffer_) {
    buffer_ = std::make_shared<TextBuffer>();
  }
  buffer_->bytes.append(bytes);
  std::vector<ByteRange>& ranges = buffer_->user_ranges;
  if (is_user && !ranges.empty() && ranges.back().end == begin) {
    ranges.back().end = size();
  } else if (is_user) {
    ranges.push_back({begin, size()});
  }
  buffer_->charge.set(sizeof(TextBuffer) + buffer_->bytes.capacity() +
                      ranges.capacity() * sizeof(ByteRange));
}

void TextBuilder::append_repeated(const Text& text, std::size_t count) {
  if (text.empty()) {
    return;
  }
  Budget::check_text_size(text.size() * std::min<std::size_t>(count, UINT32_MAX));
  for (std::size_t done = 0; done < count; ++done) {
    append(text);
  }
}

Text TextBuilder::text() const {
  Text whole;
  whole.buffer_ = buffer_;
  whole.size_ = size();
  return whole;
}

}  // namespace rung::jinja
