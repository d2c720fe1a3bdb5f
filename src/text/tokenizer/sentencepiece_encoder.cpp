// SentencePiece BPE: characters are merged, and those that the vocabulary lacks become bytes.
#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "base/error.h"
#include "text/tokenizer/keys.h"
#include "text/tokenizer/text_encoder.h"
#include "text/tokenizer/word_merger.h"

namespace rung {
namespace {

/// When a stretch of text is given a space before it.
enum class SpacePrefix {
  kNever,
  kAlways,          // SentencePiece's own rule
  kIfMissing,       // transformers' Metaspace "always"
  kFirstIfMissing,  // and "first": not after a control token
};

SpacePrefix read_space_prefix(const Metadata& metadata) {
  const auto scheme = metadata.find_string(tokenizer_key::kPrependScheme);
  if (!metadata.find_bool(tokenizer_key::kAddSpacePrefix).value_or(true) || scheme == "never") {
    return SpacePrefix::kNever;
  }
  if (!scheme) {
    return SpacePrefix::kAlways;
  }
  if (scheme != "always" && scheme != "first") {
    fail(ErrorKind::kUnsupported, "{} has {} \"{:.80}\", but it must be always, first or never.",
         metadata.source(), tokenizer_key::kPrependScheme, *scheme);
  }
  return scheme == "always" ? SpacePrefix::kIfMissing : SpacePrefix::kFirstIfMissing;
}

/// The offset of the first space that follows something else, or npos.
std::size_t find_word_end(std::string_view text) {
  return text.find(' ', text.find_first_not_of(' '));
}

class SentencePieceEncoder final : public TextEncoder {
 public:
  SentencePieceEncoder(const Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        rules_(metadata, vocabulary),
        prefix_(read_space_prefix(metadata)) {
    byte_tokens_.fill(kNoToken);
    for (Token token = 0; token < vocabulary.size(); ++token) {
      const std::string_view bytes = vocabulary.bytes_of(token);
      if (vocabulary.role_of(token) == TokenRole::kByte) {
        byte_tokens_[static_cast<unsigned char>(bytes.front())] = token;
      } else if (vocabulary.role_of(token) == TokenRole::kOrdinary) {
        tokens_span_words_ |= find_word_end(bytes) != std::string_view::npos;
      }
    }
    const TokenRoles& roles = vocabulary.roles();
    if (roles.unknown && roles.unknown != roles.bos &&
        !std::ranges::binary_search(roles.ends_turn, *roles.unknown)) {
      unknown_ = roles.unknown;
    }
  }

  void encode(std::string_view text, bool is_first, std::vector<Token>& tokens) const override {
    std::string spaced = needs_prefix(text, is_first) ? " " : "";
    append_without_space_marks(text, spaced);
    WordMerger merger(rules_, WordMerger::Start::kFromCharacters);
    bool follows_unknown = false;
    // Cutting where no token can span changes nothing, and keeps the merging in cache.
    for (std::string_view rest = spaced; !rest.empty();) {
      const std::string_view word = tokens_span_words_ ? rest : rest.substr(0, find_word_end(rest));
      merger.for_each_part(word, [&](std::string_view part) {
        const bool is_unknown = !try_to_append(part, tokens);
        if (is_unknown && !unknown_) {
          report_left_out(part.front());
        } else if (is_unknown && !follows_unknown) {
          tokens.push_back(*unknown_);
        }
        follows_unknown = is_unknown;
      });
      rest.remove_prefix(word.size());
    }
  }

  bool adds_space_prefix() const override { return prefix_ != SpacePrefix::kNever; }
  bool wants_bos_by_default() const override { return true; }

 private:
  bool needs_prefix(std::string_view text, bool is_first) const {
    const bool is_missing = !text.starts_with(' ') && !text.starts_with(kSpaceMark);
    return prefix_ == SpacePrefix::kAlways || (prefix_ == SpacePrefix::kIfMissing && is_missing) ||
           (prefix_ == SpacePrefix::kFirstIfMissing && is_missing && is_first);
  }

  bool try_to_append(std::string_view part, std::vector<Token>& tokens) const {
    if (const Token token = vocabulary_.find(part); token != kNoToken) {
      tokens.push_back(token);
      return true;
    }
    const auto token_of = [&](unsigned char byte) { return byte_tokens_[byte]; };
    if (std::ranges::find(part, kNoToken, token_of) != part.end()) {
      return false;
    }
    std::ranges::transform(part, std::back_inserter(tokens), token_of);
    return true;
  }

  const Vocabulary& vocabulary_;
  MergeRules rules_;
  SpacePrefix prefix_;
  std::array<Token, 256> byte_tokens_{};
  std::optional<Token> unknown_;  // unset if it doubles as a marker, which text must not produce
  bool tokens_span_words_ = false;
};

}  // namespace

std::unique_ptr<TextEncoder> make_sentencepiece_encoder(const Metadata& metadata,
                                                        const Vocabulary& vocabulary) {
  if (metadata.find_bool(tokenizer_key::kRemoveExtraSpaces).value_or(false)) {
    fail(ErrorKind::kUnsupported,
         "the tokenizer of {} removes repeated spaces, which rung does not implement. Choose "
         "another model.",
         metadata.source());
  }
  return std::make_unique<SentencePieceEncoder>(metadata, vocabulary);
}

}  // namespace rung
