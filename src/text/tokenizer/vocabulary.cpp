#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/error.h"
#include "base/units.h"
#include "text/tokenizer/keys.h"

namespace rung {
namespace {

// The work for each byte of text is bounded by the longest token. Real ones reach 512 bytes.
constexpr std::size_t kMaxTokenBytes = 2048;
static_assert(kMaxTokenBytes * kMaxVocabularySize <= UINT32_MAX, "offsets have 32 bits");

}  // namespace

Vocabulary::Vocabulary(const Metadata& metadata, Alphabet alphabet)
    : alphabet_(alphabet), roles_(read_token_roles(metadata, alphabet)) {
  const auto& spellings = metadata.get_strings(tokenizer_key::kTokens);
  constexpr std::size_t kUsualTokenBytes = 8;
  bytes_.reserve(spellings.size() * kUsualTokenBytes);
  offsets_.reserve(spellings.size() + 1);
  offsets_.push_back(0);
  std::vector<Slot> entries;
  entries.reserve(spellings.size());
  for (Token token = 0; token < size(); ++token) {
    const bool is_mergeable = append_bytes(spellings[token], role_of(token));
    max_token_bytes_ = std::max(max_token_bytes_, bytes_.size() - offsets_.back());
    if (max_token_bytes_ > kMaxTokenBytes) {
      fail(ErrorKind::kUnsupported, "token {} of {} has {} bytes, and the limit is {}.", token,
           metadata.source(), format_count(max_token_bytes_), format_count(kMaxTokenBytes));
    }
    offsets_.push_back(bytes_.size());
    if (is_mergeable) {
      entries.push_back({.hash = hash_of(bytes_of(token)), .token = token});
    }
  }
  build_index(entries);
}

bool Vocabulary::append_bytes(std::string_view spelling, TokenRole role) {
  if (role == TokenRole::kOrdinary && append_spelt_bytes(alphabet_, spelling, bytes_)) {
    return true;
  }
  if (role == TokenRole::kByte) {
    bytes_.push_back(*parse_byte_token(spelling));
  } else if (role == TokenRole::kAdded && alphabet_ == Alphabet::kSentencePiece) {
    append_without_space_marks(spelling, bytes_);
  } else if (role != TokenRole::kUnused) {
    bytes_.append(spelling);
  }
  return false;
}

// A loop of its own is short enough for the processor to overlap its cache misses.
void Vocabulary::build_index(const std::vector<Slot>& entries) {
  slots_.resize(std::bit_ceil(entries.size() * 3 / 2 + 1));
  for (const Slot& entry : entries) {
    slots_[slot_for(bytes_of(entry.token), entry.hash)] = entry;
  }
}

std::uint32_t Vocabulary::hash_of(std::string_view bytes) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>{}(bytes));
}

std::size_t Vocabulary::slot_for(std::string_view bytes, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t index = hash & mask;; index = (index + 1) & mask) {
    const Slot& slot = slots_[index];
    if (slot.token == kNoToken || (slot.hash == hash && bytes_of(slot.token) == bytes)) {
      return index;
    }
  }
}

}  // namespace rung
