// A tokenizer on its way from a Hugging Face folder's files to GGUF keys.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/metadata.h"
#include "base/token.h"
#include "base/units.h"
#include "text/tokenizer/keys.h"
#include "text/tokenizer/spelling.h"

namespace rung {

/// Twice the largest tokenizer.json in common use, Gemma's.
inline constexpr std::uint64_t kMaxTokenizerFileBytes = 64 * kMiB;

struct AddedToken {
  std::string content;
  bool is_special = false;
  bool strips_left = false;
  bool strips_right = false;
};

struct TokenizerDraft {
  Alphabet alphabet = Alphabet::kByteLevel;
  // By id. An id that no file names is kUnused.
  std::vector<std::string> spellings;
  std::vector<TokenType> types;
  std::vector<float> scores;  // SentencePiece only
  std::vector<std::string> merges;
  std::map<Token, AddedToken> added;
  /// What the post-processor puts before every text.
  std::optional<std::string> opening_token;
  bool wants_bos_by_default = false;
  /// The keys that say how text is normalised and cut.
  Metadata settings = Metadata();
};

/// Each reads one of the three forms that a folder may hold its vocabulary in.
TokenizerDraft read_tokenizer_json(const std::filesystem::path& path);
TokenizerDraft read_vocabulary_and_merges(const std::filesystem::path& folder,
                                          std::string_view tokenizer_class);
TokenizerDraft read_sentencepiece_model(std::string_view contents, std::string_view source);

/// Sets `alphabet` and `settings` from tokenizer.json's steps, or refuses them.
void recognise_pipeline(const Json& tokenizer, std::string_view source, TokenizerDraft& draft);

/// An entry of `added_tokens` or `added_tokens_decoder`.
AddedToken read_added_token(const Json& entry, std::string_view source);

/// Sets the kind of model, and the lists of tokens, types, scores and merges.
void write_vocabulary(TokenizerDraft draft, Metadata& metadata);

/// Throws kBadFile unless a vocabulary could have this id.
Token checked_token_id(std::int64_t id, std::string_view source);

/// Throws kUnsupported: "the tokenizer in `source` has `feature`".
[[noreturn]] void refuse_tokenizer(std::string_view source, std::string_view feature);

}  // namespace rung
