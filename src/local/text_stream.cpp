#include "local/text_stream.h"

#include <algorithm>

#include "base/utf8.h"

namespace rung {

std::string TextStream::push(std::string_view bytes) {
  unfinished_ += bytes;
  const std::size_t decidable = unfinished_.size() - unfinished_utf8_suffix(unfinished_);
  hold(std::string_view(unfinished_).substr(0, decidable));
  unfinished_.erase(0, decidable);
  if (has_stopped()) {
    return release(held_.size());
  }

  // A stop string starts with the first byte of a character, so this never cuts one.
  std::string_view tail = held_;
  const auto may_follow = [&](const std::string& stop) { return stop.starts_with(tail); };
  while (!tail.empty() && std::ranges::none_of(stops_, may_follow)) {
    tail.remove_prefix(1);
  }
  return release(held_.size() - tail.size());
}

std::string TextStream::finish() {
  hold(unfinished_);
  unfinished_.clear();
  return release(held_.size());
}

void TextStream::hold(std::string_view bytes) {
  while (!bytes.empty() && !has_stopped()) {
    const Utf8Character character = decode_utf8(bytes);
    bytes.remove_prefix(character.length);
    append_utf8(held_, character.code_point);

    for (const std::string& stop : stops_) {
      if (held_.ends_with(stop) && stop.size() > stop_string_.size()) {
        stop_string_ = stop;
      }
    }
    held_.resize(held_.size() - stop_string_.size());
  }
}

std::string TextStream::release(std::size_t length) {
  std::string text = held_.substr(0, length);
  held_.erase(0, length);
  sent_bytes_ += length;
  return text;
}

}  // namespace rung
