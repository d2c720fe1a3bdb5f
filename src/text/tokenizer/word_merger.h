// Byte-pair merging of one word, in O(n log n) time and about 6 bytes of memory for each of its
// own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizer/merge_rules.h"

namespace rung {

/// Holds scratch space, so keep one for a whole text and one for each thread.
class WordMerger {
 public:
  enum class Start { kFromBytes, kFromCharacters };

  WordMerger(const MergeRules& rules, Start start) : rules_(rules), start_(start) {}

  /// Merges the best pair, the leftmost among equals, until none is left. Then calls `visit` with
  /// each part in order.
  template <typename Visit>
  void for_each_part(std::string_view word, const Visit& visit) {
    merge(word);
    for (std::size_t offset = 0; offset < word.size(); offset += lengths_[offset]) {
      visit(word.substr(offset, lengths_[offset]));
    }
  }

 private:
  void merge(std::string_view word);
  void split_into_parts();
  void build_tree();
  MergeRank rank_of_pair_at(std::size_t offset) const;
  std::size_t find_best_pair() const;
  MergeRank best_in_group(std::size_t level, std::size_t group) const;
  void update_tree(std::size_t first, std::size_t last);

  const MergeRules& rules_;
  Start start_;
  std::string_view word_;
  /// By offset: the length of the part that starts there, or zero inside a part.
  std::vector<std::uint16_t> lengths_;
  /// Level 0 has, by offset, the rank of the pair that starts there. Each higher level has the
  /// least rank of each group below it. A heap would hold stale pairs and scatter its reads.
  std::vector<std::vector<MergeRank>> levels_;
  std::size_t height_ = 0;
};

}  // namespace rung
