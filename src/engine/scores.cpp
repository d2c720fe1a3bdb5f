#include "engine/scores.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <numbers>

#include "base/arithmetic.h"
#include "base/error.h"

namespace rung {
namespace {

// The compiler maps these onto whatever vectors the target has. Their width fixes the order of
// each sum, so a seed gives the same token on every machine.
constexpr std::size_t kLanes = 16;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Bits = std::uint32_t __attribute__((vector_size(kLanes * sizeof(float))));

// Compiled twice and chosen when the program loads. Both copies give the same bits.
// ThreadSanitizer would instrument the chooser, which runs before its own start-up.
#if defined(__x86_64__) && !__has_feature(thread_sanitizer)
#define RUNG_WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define RUNG_WIDE_VECTORS
#endif

constexpr std::size_t kBlockSize = 128;
constexpr float kLowestFloat = std::numeric_limits<float>::lowest();

/// A million tokens of weight exp(-30) together weigh less than the rounding error of the total.
constexpr float kNegligibleExponent = 30;

[[gnu::always_inline]] inline float sum_of_lanes(const Floats& lanes) {
  const auto half = __builtin_shufflevector(lanes, lanes, 0, 1, 2, 3, 4, 5, 6, 7) +
                    __builtin_shufflevector(lanes, lanes, 8, 9, 10, 11, 12, 13, 14, 15);
  const auto quarter = __builtin_shufflevector(half, half, 0, 1, 2, 3) +
                       __builtin_shufflevector(half, half, 4, 5, 6, 7);
  return (quarter[0] + quarter[2]) + (quarter[1] + quarter[3]);
}

RUNG_WIDE_VECTORS float maximum_of(std::span<const float> block) {
  Floats maxima = Floats{} + kLowestFloat;
  for (std::size_t offset = 0; offset < kBlockSize; offset += kLanes) {
    Floats scores;
    std::memcpy(&scores, &block[offset], sizeof scores);
    maxima = maxima > scores ? maxima : scores;
  }
  const auto low = __builtin_shufflevector(maxima, maxima, 0, 1, 2, 3, 4, 5, 6, 7);
  const auto high = __builtin_shufflevector(maxima, maxima, 8, 9, 10, 11, 12, 13, 14, 15);
  const auto half = low > high ? low : high;
  return std::max(std::max(std::max(half[0], half[4]), std::max(half[1], half[5])),
                  std::max(std::max(half[2], half[6]), std::max(half[3], half[7])));
}

/// Replaces each score by 2^((score - maximum) * scale), within 4 parts in a million, or by zero
/// if it is below `lowest`. Returns their sum.
RUNG_WIDE_VECTORS float weigh_block(std::span<float> block, float maximum, float scale,
                                    float lowest) {
  // Adding this rounds a float to a whole number, which is left in its low bits.
  constexpr float kRounder = 0x1.8p23F;
  constexpr int kMantissaBits = 23;
  // The Taylor series of 2^x: ln(2)^n / n!.
  constexpr float kTerm1 = std::numbers::ln2_v<float>;
  constexpr float kTerm2 = kTerm1 * kTerm1 / 2;
  constexpr float kTerm3 = kTerm2 * kTerm1 / 3;
  constexpr float kTerm4 = kTerm3 * kTerm1 / 4;
  constexpr float kTerm5 = kTerm4 * kTerm1 / 5;

  Floats sums = {};
  for (std::size_t offset = 0; offset < kBlockSize; offset += kLanes) {
    Floats scores;
    std::memcpy(&scores, &block[offset], sizeof scores);
    const Floats exponent = (scores - maximum) * scale;
    const Floats rounded = exponent + kRounder;
    const Floats rest = exponent - (rounded - kRounder);  // in [-0.5, 0.5]
    const Floats power =
        1 + rest * (kTerm1 + rest * (kTerm2 + rest * (kTerm3 + rest * (kTerm4 + rest * kTerm5))));
    const Bits scaled =
        __builtin_bit_cast(Bits, power) + (__builtin_bit_cast(Bits, rounded) << kMantissaBits);
    const Floats weights = scores >= lowest ? __builtin_bit_cast(Floats, scaled) : Floats{};
    std::memcpy(&block[offset], &weights, sizeof weights);
    sums += weights;
  }
  return sum_of_lanes(sums);
}

RUNG_WIDE_VECTORS float sum_above(std::span<const float> block, float threshold) {
  Floats sums = {};
  for (std::size_t offset = 0; offset < kBlockSize; offset += kLanes) {
    Floats weights;
    std::memcpy(&weights, &block[offset], sizeof weights);
    sums += weights > threshold ? weights : Floats{};
  }
  return sum_of_lanes(sums);
}

}  // namespace

void Scores::assign(std::span<const float> logits) {
  RUNG_CHECK(!logits.empty());
  size_ = logits.size();
  const std::size_t blocks = divide_up(size_, kBlockSize);
  values_.resize(blocks * kBlockSize);
  block_maxima_.resize(blocks);
  block_weights_.resize(blocks);
  candidates_.reserve(size_);
  const auto padding = std::copy(logits.begin(), logits.end(), values_.begin());
  std::fill(padding, values_.end(), -std::numeric_limits<float>::infinity());
}

std::span<float> Scores::block(std::size_t index) {
  return std::span(values_).subspan(index * kBlockSize, kBlockSize);
}

std::size_t Scores::keep_only(std::span<const std::uint32_t> mask) {
  constexpr std::size_t kWordBits = 32;
  constexpr float kRuledOut = -std::numeric_limits<float>::infinity();
  RUNG_CHECK(mask.size() == divide_up(size_, kWordBits));
  std::size_t left = 0;
  for (std::size_t word = 0; word < mask.size(); ++word) {
    float* scores = &values_[word * kWordBits];
    if (mask[word] == 0) {
      std::fill_n(scores, kWordBits, kRuledOut);
      continue;
    }
    // Bits past the last token may hold anything.
    const std::size_t tokens = std::min(kWordBits, size_ - word * kWordBits);
    std::uint32_t banned = ~mask[word] & (~0U >> (kWordBits - tokens));
    left += tokens;
    for (; banned != 0; banned &= banned - 1) {
      scores[std::countr_zero(banned)] = kRuledOut;
      --left;
    }
  }
  return left;
}

float Scores::find_maximum() {
  float maximum = kLowestFloat;
  for (std::size_t index = 0; index < block_maxima_.size(); ++index) {
    block_maxima_[index] = maximum_of(block(index));
    maximum = std::max(maximum, block_maxima_[index]);
  }
  maximum_ = maximum;
  return maximum;
}

bool Scores::ranks_before(Token left, Token right) const {
  return values_[left] > values_[right] || (values_[left] == values_[right] && left < right);
}

void Scores::select(std::size_t count) {
  // If `count` blocks each reach some score, then so do at least `count` tokens.
  float bound = kLowestFloat;
  if (count == 1) {
    bound = maximum_;
  } else if (count <= block_maxima_.size()) {
    ranked_maxima_ = block_maxima_;
    const auto place = ranked_maxima_.begin() + static_cast<std::ptrdiff_t>(count - 1);
    std::nth_element(ranked_maxima_.begin(), place, ranked_maxima_.end(), std::greater());
    bound = *place;
  }

  candidates_.clear();
  for (std::size_t index = 0; index < block_maxima_.size(); ++index) {
    if (block_maxima_[index] < bound) {
      continue;
    }
    for (std::size_t token = index * kBlockSize; token < (index + 1) * kBlockSize; ++token) {
      if (values_[token] >= bound) {
        candidates_.push_back(static_cast<Token>(token));
      }
    }
  }
  RUNG_CHECK(candidates_.size() >= count);
  std::nth_element(candidates_.begin(),
                   candidates_.begin() + static_cast<std::ptrdiff_t>(count - 1), candidates_.end(),
                   [this](Token left, Token right) { return ranks_before(left, right); });
  candidates_.resize(count);
}

std::span<const Token> Scores::best(std::size_t count) {
  if (count == 0) {
    return {};
  }
  select(std::min(count, size_));
  std::sort(candidates_.begin(), candidates_.end(),
            [this](Token left, Token right) { return ranks_before(left, right); });
  return candidates_;
}

float Scores::score_at_rank(std::size_t rank) {
  select(std::min(rank, size_));
  return values_[candidates_.back()];
}

double Scores::weigh(float temperature, float lowest_score) {
  const float lowest =
      std::max({lowest_score, maximum_ - kNegligibleExponent * temperature, kLowestFloat});
  const float scale = std::numbers::log2e_v<float> / temperature;
  double total = 0;
  for (std::size_t index = 0; index < block_weights_.size(); ++index) {
    // A skipped block still holds scores, but with no weight it is never read again.
    block_weights_[index] =
        block_maxima_[index] < lowest ? 0 : weigh_block(block(index), maximum_, scale, lowest);
    total += block_weights_[index];
  }
  weight_to_exceed_ = 0;
  total_weight_ = total;
  return total;
}

double Scores::keep_heavier_than(float weight) {
  double total = 0;
  for (std::size_t index = 0; index < block_weights_.size(); ++index) {
    block_weights_[index] = block_weights_[index] <= weight ? 0 : sum_above(block(index), weight);
    total += block_weights_[index];
  }
  weight_to_exceed_ = weight;
  total_weight_ = total;
  return total;
}

Token Scores::pick(double fraction) const {
  RUNG_CHECK(total_weight_ > 0);
  // Rounding can carry either search past its end, so each settles for the last that has weight.
  double remaining = fraction * total_weight_;
  std::size_t chosen_block = 0;
  for (std::size_t index = 0; index < block_weights_.size() && remaining >= 0; ++index) {
    if (block_weights_[index] > 0) {
      chosen_block = index;
      remaining -= block_weights_[index];
    }
  }

  remaining = std::max(remaining + block_weights_[chosen_block], 0.0);
  const std::size_t first = chosen_block * kBlockSize;
  std::size_t chosen = first;
  for (std::size_t token = first; token < first + kBlockSize && remaining >= 0; ++token) {
    if (values_[token] > weight_to_exceed_) {
      chosen = token;
      remaining -= values_[token];
    }
  }
  return static_cast<Token>(chosen);
}

}  // namespace rung
