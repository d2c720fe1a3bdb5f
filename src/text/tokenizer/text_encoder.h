// Turns the plain text between added and control tokens into ordinary tokens.
#pragma once

#include <atomic>
#include <memory>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "base/metadata.h"
#include "text/tokenizer/vocabulary.h"

namespace rung {

/// Safe to use from several threads at once. The vocabulary must outlive it.
class TextEncoder {
 public:
  virtual ~TextEncoder() = default;

  /// Appends to `tokens`. `text` is not empty, and `is_first` if it opens the whole input.
  virtual void encode(std::string_view text, bool is_first, std::vector<Token>& tokens) const = 0;

  virtual bool adds_space_prefix() const = 0;
  virtual bool wants_bos_by_default() const = 0;

 protected:
  /// Warns once, so that a client cannot flood the log.
  void report_left_out(char byte) const {
    if (!has_reported_.exchange(true)) {
      log_warning("this model has no token for the byte 0x{:02X}; such bytes are left out",
                  static_cast<unsigned char>(byte));
    }
  }

 private:
  mutable std::atomic<bool> has_reported_ = false;
};

std::unique_ptr<TextEncoder> make_byte_level_encoder(const Metadata& metadata,
                                                     const Vocabulary& vocabulary);
std::unique_ptr<TextEncoder> make_sentencepiece_encoder(const Metadata& metadata,
                                                        const Vocabulary& vocabulary);

}  // namespace rung
