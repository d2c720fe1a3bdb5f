#include "text/tokenizer/word_merger.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/utf8.h"

namespace rung {
namespace {

constexpr std::size_t kGroupSize = 16;  // one cache line of ranks
constexpr std::size_t kNoPair = std::string_view::npos;

}  // namespace

void WordMerger::merge(std::string_view word) {
  word_ = word;
  split_into_parts();
  if (word.size() < 2) {
    return;
  }
  build_tree();
  std::vector<MergeRank>& ranks = levels_[0];
  for (std::size_t left = find_best_pair(); left != kNoPair; left = find_best_pair()) {
    const std::size_t right = left + lengths_[left];
    lengths_[left] += lengths_[right];
    lengths_[right] = 0;
    ranks[right] = kNeverMerges;
    ranks[left] = rank_of_pair_at(left);
    std::size_t before = left;
    if (left > 0) {
      do {
        --before;
      } while (lengths_[before] == 0);
      ranks[before] = rank_of_pair_at(before);
    }
    update_tree(before, right);
  }
}

void WordMerger::split_into_parts() {
  lengths_.assign(word_.size(), start_ == Start::kFromBytes ? 1 : 0);
  if (start_ == Start::kFromCharacters) {
    for (std::size_t offset = 0; offset < word_.size(); offset += lengths_[offset]) {
      lengths_[offset] = decode_utf8(word_.substr(offset)).length;
    }
  }
}

void WordMerger::build_tree() {
  height_ = 0;
  std::size_t count = word_.size();
  do {
    if (levels_.size() == height_) {
      levels_.emplace_back();
    }
    std::vector<MergeRank>& level = levels_[height_];
    level.assign(round_up(count, kGroupSize), kNeverMerges);
    for (std::size_t index = 0; index < count; ++index) {
      level[index] = height_ == 0 ? rank_of_pair_at(index) : best_in_group(height_ - 1, index);
    }
    count = level.size() / kGroupSize;
    ++height_;
  } while (count > 1);
}

MergeRank WordMerger::rank_of_pair_at(std::size_t offset) const {
  const std::size_t left_bytes = lengths_[offset];
  if (left_bytes == 0 || offset + left_bytes == word_.size()) {
    return kNeverMerges;
  }
  return rules_.rank_of(word_.substr(offset, left_bytes + lengths_[offset + left_bytes]),
                        left_bytes);
}

MergeRank WordMerger::best_in_group(std::size_t level, std::size_t group) const {
  const MergeRank* ranks = &levels_[level][group * kGroupSize];
  MergeRank best = kNeverMerges;
  for (std::size_t index = 0; index < kGroupSize; ++index) {
    best = std::min(best, ranks[index]);
  }
  return best;
}

std::size_t WordMerger::find_best_pair() const {
  const MergeRank best = best_in_group(height_ - 1, 0);
  if (best == kNeverMerges) {
    return kNoPair;
  }
  std::size_t index = 0;
  for (std::size_t level = height_; level-- > 0;) {
    index *= kGroupSize;
    while (levels_[level][index] != best) {
      ++index;
    }
  }
  return index;
}

void WordMerger::update_tree(std::size_t first, std::size_t last) {
  bool has_changed = true;
  for (std::size_t level = 1; level < height_ && has_changed; ++level) {
    first /= kGroupSize;
    last /= kGroupSize;
    has_changed = false;
    for (std::size_t group = first; group <= last; ++group) {
      const MergeRank best = best_in_group(level - 1, group);
      has_changed |= levels_[level][group] != best;
      levels_[level][group] = best;
    }
  }
}

}  // namespace rung
