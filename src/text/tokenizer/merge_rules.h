// Which neighbouring tokens merge, and in what order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "base/metadata.h"
#include "text/tokenizer/vocabulary.h"

namespace rung {

/// Lower ranks merge first.
using MergeRank = std::uint32_t;
inline constexpr MergeRank kNeverMerges = std::numeric_limits<MergeRank>::max();

/// Follows the file's list of merges. SentencePiece has none, and ranks a pair by the score of the
/// token that it makes.
class MergeRules {
 public:
  MergeRules(const Metadata& metadata, const Vocabulary& vocabulary);

  /// `pair` is the bytes of both tokens, and the first `left_bytes` are the left one's.
  MergeRank rank_of(std::string_view pair, std::size_t left_bytes) const;

 private:
  /// One way to make a token. Filing merges under their result costs one look-up each to load.
  struct Merge {
    std::uint32_t left_bytes;
    MergeRank other_way;
  };

  void read_merges(const Metadata& metadata, const std::vector<std::string>& lines);
  void add_merge(MergeRank rank, Token result, std::uint32_t left_bytes);
  void read_scores(const Metadata& metadata);

  const Vocabulary& vocabulary_;
  std::vector<MergeRank> rank_of_token_;
  std::vector<Merge> merges_;  // by rank; empty where scores decide
};

}  // namespace rung
