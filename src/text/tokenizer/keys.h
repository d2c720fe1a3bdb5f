// The GGUF keys and token types that describe a tokenizer.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rung {

inline constexpr std::size_t kMaxVocabularySize = 2'000'000;

/// The values of `tokenizer.ggml.token_type`, which are SentencePiece's own.
enum class TokenType : std::int32_t {
  kNormal = 1,
  kUnknown = 2,
  kControl = 3,
  kUserDefined = 4,
  kUnused = 5,
  kByte = 6,
};

namespace tokenizer_key {

inline constexpr const char* kModel = "tokenizer.ggml.model";
inline constexpr const char* kPreTokenizer = "tokenizer.ggml.pre";
inline constexpr const char* kTokens = "tokenizer.ggml.tokens";
inline constexpr const char* kTypes = "tokenizer.ggml.token_type";
inline constexpr const char* kScores = "tokenizer.ggml.scores";
inline constexpr const char* kMerges = "tokenizer.ggml.merges";
inline constexpr const char* kBos = "tokenizer.ggml.bos_token_id";
inline constexpr const char* kEos = "tokenizer.ggml.eos_token_id";
inline constexpr const char* kEndOfTurn = "tokenizer.ggml.eot_token_id";
inline constexpr const char* kEndOfMessage = "tokenizer.ggml.eom_token_id";
inline constexpr const char* kUnknown = "tokenizer.ggml.unknown_token_id";
inline constexpr const char* kPadding = "tokenizer.ggml.padding_token_id";
inline constexpr const char* kAddBos = "tokenizer.ggml.add_bos_token";
inline constexpr const char* kAddSpacePrefix = "tokenizer.ggml.add_space_prefix";
inline constexpr const char* kPrependScheme = "tokenizer.ggml.metaspace.prepend_scheme";
inline constexpr const char* kNfc = "tokenizer.ggml.normalizer.nfc";
inline constexpr const char* kRemoveExtraSpaces = "tokenizer.ggml.remove_extra_whitespaces";

// What GGUF has no key for. Each is optional, and other readers ignore them.
inline constexpr const char* kEndTokens = "rung.end_token_ids";
inline constexpr const char* kStripLeft = "rung.lstrip_token_ids";
inline constexpr const char* kStripRight = "rung.rstrip_token_ids";
inline constexpr const char* kIgnoreMerges = "rung.ignore_merges";

}  // namespace tokenizer_key
}  // namespace rung
