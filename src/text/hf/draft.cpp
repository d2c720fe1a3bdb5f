#include "text/hf/draft.h"

#include "base/error.h"

namespace rung {

void write_vocabulary(TokenizerDraft draft, Metadata& metadata) {
  const bool is_byte_level = draft.alphabet == Alphabet::kByteLevel;
  std::vector<std::int32_t> types;
  types.reserve(draft.types.size());
  for (const TokenType type : draft.types) {
    types.push_back(static_cast<std::int32_t>(type));
  }
  metadata.set(tokenizer_key::kModel, std::string(is_byte_level ? "gpt2" : "llama"));
  metadata.set(tokenizer_key::kTokens, std::move(draft.spellings));
  metadata.set(tokenizer_key::kTypes, std::move(types));
  if (is_byte_level || !draft.merges.empty()) {
    metadata.set(tokenizer_key::kMerges, std::move(draft.merges));
  }
  if (!is_byte_level) {
    metadata.set(tokenizer_key::kPreTokenizer, std::string("default"));
    metadata.set(tokenizer_key::kScores, std::move(draft.scores));
  }
}

Token checked_token_id(std::int64_t id, std::string_view source) {
  if (id < 0 || static_cast<std::size_t>(id) >= kMaxVocabularySize) {
    fail(ErrorKind::kBadFile,
         "{} has the token id {}, but ids run from 0 to {}. Download it again.", source, id,
         format_count(kMaxVocabularySize - 1));
  }
  return static_cast<Token>(id);
}

void refuse_tokenizer(std::string_view source, std::string_view feature) {
  fail(ErrorKind::kUnsupported,
       "the tokenizer in {} has {}, which rung does not implement, so text would be tokenized "
       "wrongly. Use a GGUF of this model, or choose another.",
       source, feature);
}

}  // namespace rung
