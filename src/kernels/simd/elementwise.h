// Norms and activation functions.
#pragma once

#include "kernels/simd/vectors.h"

namespace rung {
namespace {

/// 2^exponent to 2e-7, for exponents below 127. NaN stays NaN. Results under 2^-80 become zero,
/// which keeps later products clear of slow denormal numbers.
RUNG_INLINE Floats power_of_two(Floats exponent) {
  // Adding this rounds to an integer, and leaves that integer plus the float bias in the low bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  // A minimax fit of 2^x on [-0.5, 0.5], highest power first.
  constexpr float kCoefficients[] = {0.00132647274F, 0.00967151297F, 0.0555073375F,
                                     0.240222421F,   0.693146978F,   1};
  const Floats shifted = exponent + kRounder;
  const Floats fraction = exponent - (shifted - kRounder);
  Floats power = splat(kCoefficients[0]);
  RUNG_UNROLL
  for (int term = 1; term < 6; ++term) {
    power = multiply_add(power, fraction, splat(kCoefficients[term]));
  }
  power *= Floats(Words(shifted) << 23);
  return Floats(Ints(power) & ~(exponent < -80));
}

/// The last `count` values of an array, padded with zeros. They go through the same vector code as
/// the others, so a value's result does not depend on where the array was cut.
RUNG_INLINE Floats load_tail(const float* source, int count) {
  Floats values = {};
  __builtin_memcpy(&values, source, count * sizeof(float));
  return values;
}

/// output[i] = combine(left[i], right[i])
template <typename Combine>
RUNG_INLINE void combine_arrays(const float* left, const float* right, int size, float* output,
                                const Combine& combine) {
  int index = 0;
  for (; index + kLanes <= size; index += kLanes) {
    store(combine(load<Floats>(left + index), load<Floats>(right + index)), output + index);
  }
  if (const int rest = size - index; rest > 0) {
    const Floats last = combine(load_tail(left + index, rest), load_tail(right + index, rest));
    __builtin_memcpy(output + index, &last, rest * sizeof(float));
  }
}

inline void rms_norm(const float* input, const float* weights, int size, float epsilon,
                     float* output) {
  Floats squares = {};
  int index = 0;
  for (; index + kLanes <= size; index += kLanes) {
    const auto values = load<Floats>(input + index);
    squares += values * values;
  }
  if (index < size) {
    const Floats values = load_tail(input + index, size - index);
    squares += values * values;
  }
  const float mean = sum_lanes(squares) / static_cast<float>(size);
  // Squares that overflow would scale everything to zero and hide the fault; this makes them NaN.
  const float scale = 1 / __builtin_sqrtf(mean + epsilon) + mean * 0;
  combine_arrays(input, weights, size, output,
                 [scale](Floats values, Floats factors) { return values * scale * factors; });
}

inline void gated_silu(const float* gate, const float* up, int size, float* output) {
  constexpr float kLog2E = 1.44269504F;
  constexpr float kLargestExponent = 80;
  combine_arrays(gate, up, size, output, [](Floats gates, Floats ups) {
    const Floats exponent = gates * -kLog2E;
    const Floats bounded = exponent > kLargestExponent ? splat(kLargestExponent) : exponent;
    return gates / (1 + power_of_two(bounded)) * ups;
  });
}

}  // namespace
}  // namespace rung
