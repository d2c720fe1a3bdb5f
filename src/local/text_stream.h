// Turns the bytes of tokens into text that is safe to send as it comes.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace rung {

/// Gives whole, valid characters, with U+FFFD for bad bytes, and nothing of a stop string. The
/// joined output does not depend on how the bytes were cut: the stop string that is completed
/// first ends it, and of two that end together, the longer.
class TextStream {
 public:
  /// `stops` are valid UTF-8, not empty, and must outlive the stream.
  explicit TextStream(std::span<const std::string> stops) : stops_(stops) {}
  TextStream() = default;

  /// Returns the text that can be sent now.
  std::string push(std::string_view bytes);

  /// No more bytes will come. Returns what was held back.
  std::string finish();

  bool has_stopped() const { return !stop_string_.empty(); }
  std::string_view stop_string() const { return stop_string_; }

  /// The length of all the text so far, sent or held back.
  std::size_t decoded_bytes() const { return sent_bytes_ + held_.size(); }
  std::size_t sent_bytes() const { return sent_bytes_; }

 private:
  void hold(std::string_view bytes);
  std::string release(std::size_t length);

  std::span<const std::string> stops_;
  std::string unfinished_;  // the start of a character
  std::string held_;        // whole characters that may be the start of a stop string
  std::size_t sent_bytes_ = 0;
  std::string_view stop_string_;
};

}  // namespace rung
