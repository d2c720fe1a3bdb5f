// One score for each token of a vocabulary, and the vector loops that rank and weigh them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace rung {

/// Scores are kept in blocks, each with its maximum and later its total weight, so that most
/// questions skip most blocks. Use it in this order: `assign`, changes through `at`,
/// `keep_only`, `find_maximum`, ranking, `weigh`, and then picking. Buffers are reused from call to
/// call.
class Scores {
 public:
  /// `logits` must be finite, and not empty.
  void assign(std::span<const float> logits);

  /// A token's score, or after `weigh` its weight.
  float& at(Token token) { return values_[token]; }

  /// Rules out each token whose bit in `mask` is clear, and returns how many are left. Nothing may
  /// then ask for more tokens than that.
  std::size_t keep_only(std::span<const std::uint32_t> mask);

  float find_maximum();

  /// The `count` highest tokens, best first. Of equal scores the lower id comes first.
  /// Valid until the next call.
  std::span<const Token> best(std::size_t count);

  /// The score in place `rank`, counting from 1.
  float score_at_rank(std::size_t rank);

  /// Replaces each score by exp((score - maximum) / temperature), so the best token weighs 1, and
  /// those below `lowest_score` by zero. Returns the total.
  double weigh(float temperature, float lowest_score);

  /// Leaves only the tokens that weigh more than `weight` to be picked, and returns their total.
  double keep_heavier_than(float weight);

  /// The token at `fraction`, in [0, 1), of the way through the weight that is left.
  Token pick(double fraction) const;

 private:
  std::span<float> block(std::size_t index);

  /// Fills `candidates_` with the `count` best tokens, the last of them in its place.
  void select(std::size_t count);
  bool ranks_before(Token left, Token right) const;

  std::size_t size_ = 0;
  std::vector<float> values_;  // padded to whole blocks
  std::vector<float> block_maxima_;
  std::vector<float> block_weights_;
  std::vector<float> ranked_maxima_;
  std::vector<Token> candidates_;
  float maximum_ = 0;
  float weight_to_exceed_ = 0;
  double total_weight_ = 0;
};

}  // namespace rung
