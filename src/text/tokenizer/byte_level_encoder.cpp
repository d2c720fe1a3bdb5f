// Byte-level BPE: patterns cut the text into words, and each word's bytes are merged.
#include <algorithm>
#include <bitset>
#include <string>

#include "text/tokenizer/keys.h"
#include "text/tokenizer/text_encoder.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/word_merger.h"
#include "text/tokenizer/word_splitter.h"

namespace rung {
namespace {

const PreTokenizer& read_pre_tokenizer(const Metadata& metadata) {
  std::string name = metadata.find_string(tokenizer_key::kPreTokenizer).value_or("");
  if (name.empty()) {
    log_warning(
        "{} names no pre-tokenizer, so it gets \"default\" and may answer worse than it should. "
        "Download a newer file or convert it again.",
        metadata.source());
    name = "default";
  }
  return get_pre_tokenizer(name, metadata.source());
}

class ByteLevelEncoder final : public TextEncoder {
 public:
  ByteLevelEncoder(const Metadata& metadata, const Vocabulary& vocabulary, const PreTokenizer& kind)
      : vocabulary_(vocabulary),
        rules_(metadata, vocabulary),
        splitter_(kind),
        ignores_merges_(
            metadata.find_bool(tokenizer_key::kIgnoreMerges).value_or(kind.ignores_merges)),
        uses_nfc_(metadata.find_bool(tokenizer_key::kNfc).value_or(kind.uses_nfc)),
        wants_bos_(kind.wants_bos) {
    for (std::size_t byte = 0; byte < missing_bytes_.size(); ++byte) {
      missing_bytes_[byte] = vocabulary.find(std::string(1, static_cast<char>(byte))) == kNoToken;
    }
  }

  void encode(std::string_view text, bool /*is_first*/, std::vector<Token>& tokens) const override {
    std::string normalized;
    if (uses_nfc_) {
      normalized = to_nfc(text);
      text = normalized;
    }
    WordMerger merger(rules_, WordMerger::Start::kFromBytes);
    splitter_.split(text, [&](std::string_view word) { encode_word(word, merger, tokens); });
  }

  bool adds_space_prefix() const override { return false; }
  bool wants_bos_by_default() const override { return wants_bos_; }

 private:
  void encode_word(std::string_view word, WordMerger& merger, std::vector<Token>& tokens) const {
    if (const Token whole = ignores_merges_ ? vocabulary_.find(word) : kNoToken;
        whole != kNoToken) {
      tokens.push_back(whole);
      return;
    }
    // Some vocabularies lack the bytes that their training text did. transformers drops those
    // before it merges; their unknown token is no substitute, since it often ends the text.
    const auto is_missing = [&](unsigned char byte) { return missing_bytes_[byte]; };
    std::string spellable;
    if (const auto missing = std::ranges::find_if(word, is_missing); missing != word.end()) {
      report_left_out(*missing);
      spellable = word;
      std::erase_if(spellable, is_missing);
      word = spellable;
    }
    merger.for_each_part(word,
                         [&](std::string_view part) { tokens.push_back(vocabulary_.find(part)); });
  }

  const Vocabulary& vocabulary_;
  MergeRules rules_;
  WordSplitter splitter_;
  bool ignores_merges_;
  bool uses_nfc_;
  bool wants_bos_;
  std::bitset<256> missing_bytes_;
};

}  // namespace

std::unique_ptr<TextEncoder> make_byte_level_encoder(const Metadata& metadata,
                                                     const Vocabulary& vocabulary) {
  return std::make_unique<ByteLevelEncoder>(metadata, vocabulary, read_pre_tokenizer(metadata));
}

}  // namespace rung
