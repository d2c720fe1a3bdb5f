// Text to tokens and back: byte-level BPE and SentencePiece BPE.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/metadata.h"
#include "base/token.h"
#include "text/marked_text.h"

namespace rung {

/// Safe to use from several threads at once.
class Tokenizer {
 public:
  /// Reads the `tokenizer.ggml.*` keys. Throws kBadFile or kUnsupported.
  explicit Tokenizer(const Metadata& metadata);
  ~Tokenizer();

  /// A raw prompt, whose author may write control tokens. Adds none. Any bytes are accepted;
  /// one that the vocabulary cannot spell is left out, with a warning.
  std::vector<Token> encode(std::string_view text) const;

  /// The same, except that the user's bytes never form a control token.
  std::vector<Token> encode(const MarkedText& text) const;

  /// What a token adds to an answer: raw bytes, which may be part of a character.
  /// A control token gives its spelling. An id past the vocabulary, in a padded head, gives
  /// nothing.
  std::string_view bytes_of(Token token) const;

  int size() const;
  bool is_control(Token token) const;
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;

  /// Whether a raw prompt should start with BOS.
  bool wants_bos() const;

  /// Whether the text is given a space before its first word, as SentencePiece does. If so, one
  /// space at the start of a chat answer is that prefix, and is not part of the answer.
  bool adds_space_prefix() const;

  /// No result of `bytes_of` is longer.
  std::size_t max_token_bytes() const;

  /// Every token that ends the model's turn.
  const std::vector<Token>& end_tokens() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace rung
