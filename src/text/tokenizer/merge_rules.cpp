#include "text/tokenizer/merge_rules.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/units.h"
#include "text/tokenizer/keys.h"

namespace rung {
namespace {

/// Maps floats to integers in the opposite order, so that equal scores still tie.
MergeRank rank_of_score(float score) {
  constexpr std::uint32_t kSignBit = 1U << 31;
  const auto bits = std::bit_cast<std::uint32_t>(score == 0 ? 0.0F : score);
  return (bits & kSignBit) != 0 ? bits : kSignBit - 1 - bits;
}

/// What merges may name as their result, though merging must never produce it.
std::set<std::string> bytes_of_set_apart_tokens(const Metadata& metadata,
                                                const Vocabulary& vocabulary) {
  const auto& spellings = metadata.get_strings(tokenizer_key::kTokens);
  std::set<std::string> result;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (vocabulary.role_of(token) != TokenRole::kOrdinary) {
      std::string bytes;
      const bool is_spelt = append_spelt_bytes(vocabulary.alphabet(), spellings[token], bytes);
      result.insert(is_spelt ? bytes : spellings[token]);
    }
  }
  return result;
}

/// Merges are nearly always listed in the order of their results, which saves a cache miss each.
Token find_near(const Vocabulary& vocabulary, std::string_view bytes, Token previous) {
  for (const Token guess : {previous + 1, previous}) {
    if (guess >= 0 && guess < vocabulary.size() && vocabulary.bytes_of(guess) == bytes &&
        vocabulary.role_of(guess) == TokenRole::kOrdinary) {
      return guess;
    }
  }
  return vocabulary.find(bytes);
}

}  // namespace

MergeRules::MergeRules(const Metadata& metadata, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), rank_of_token_(vocabulary.size(), kNeverMerges) {
  const auto* lines = metadata.find_strings(tokenizer_key::kMerges);
  if (vocabulary.alphabet() == Alphabet::kSentencePiece && (lines == nullptr || lines->empty())) {
    read_scores(metadata);
  } else {
    read_merges(metadata, metadata.get_strings(tokenizer_key::kMerges));
  }
}

void MergeRules::read_merges(const Metadata& metadata, const std::vector<std::string>& lines) {
  const std::set<std::string> set_apart = bytes_of_set_apart_tokens(metadata, vocabulary_);
  const Alphabet alphabet = vocabulary_.alphabet();
  merges_.resize(lines.size());
  std::string pair;
  Token result = kNoToken;
  for (std::size_t rank = 0; rank < lines.size(); ++rank) {
    const std::string_view line = lines[rank];
    const std::size_t space = line.find(' ', 1);
    if (space == std::string_view::npos) {
      fail(ErrorKind::kBadFile,
           "{} is inconsistent: merge {} is not two tokens. Download or convert it again.",
           metadata.source(), format_count(rank));
    }
    pair.clear();
    const bool has_left = append_spelt_bytes(alphabet, line.substr(0, space), pair);
    const auto left_bytes = static_cast<std::uint32_t>(pair.size());
    if (!has_left || !append_spelt_bytes(alphabet, line.substr(space + 1), pair)) {
      continue;  // no text can ever hold this pair
    }
    result = find_near(vocabulary_, pair, result);
    if (result != kNoToken) {
      add_merge(static_cast<MergeRank>(rank), result, left_bytes);
    } else if (!set_apart.contains(pair)) {
      fail(ErrorKind::kBadFile,
           "{} is inconsistent: merge {} makes a token that is not in the vocabulary. Download or "
           "convert it again.",
           metadata.source(), format_count(rank));
    }
  }
}

/// A pair that is listed twice takes its later rank, as in transformers.
void MergeRules::add_merge(MergeRank rank, Token result, std::uint32_t left_bytes) {
  MergeRank* link = &rank_of_token_[result];
  while (*link != kNeverMerges && merges_[*link].left_bytes != left_bytes) {
    link = &merges_[*link].other_way;
  }
  const MergeRank rest = *link == kNeverMerges ? kNeverMerges : merges_[*link].other_way;
  merges_[rank] = {.left_bytes = left_bytes, .other_way = rest};
  *link = rank;
}

void MergeRules::read_scores(const Metadata& metadata) {
  const auto* scores = metadata.find_numbers(tokenizer_key::kScores);
  if (scores == nullptr || scores->size() != rank_of_token_.size() ||
      std::ranges::any_of(*scores, [](float score) { return std::isnan(score); })) {
    fail(ErrorKind::kBadFile,
         "{} is inconsistent: {} must have a number for each of its {} tokens. Download or convert "
         "it again.",
         metadata.source(), tokenizer_key::kScores, format_count(rank_of_token_.size()));
  }
  std::ranges::transform(*scores, rank_of_token_.begin(), rank_of_score);
}

MergeRank MergeRules::rank_of(std::string_view pair, std::size_t left_bytes) const {
  const Token result = vocabulary_.find(pair);
  if (result == kNoToken) {
    return kNeverMerges;
  }
  MergeRank rank = rank_of_token_[result];
  while (rank != kNeverMerges && !merges_.empty() && merges_[rank].left_bytes != left_bytes) {
    rank = merges_[rank].other_way;
  }
  return rank;
}

}  // namespace rung
