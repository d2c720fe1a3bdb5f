#include "quant/half.h"

#include <bit>

namespace rung {
namespace {

constexpr std::uint32_t kFloatSign = 0x80000000;
constexpr std::uint32_t kFloatInfinity = 0x7F800000;
constexpr std::uint32_t kHalfSign = 0x8000;
constexpr std::uint32_t kHalfInfinity = 0x7C00;
constexpr std::uint32_t kHalfNan = 0x7E00;
constexpr std::uint32_t kSmallestNormalHalf = 0x0400;
constexpr std::uint32_t kBrainFloatQuietBit = 0x0040;
constexpr int kExtraMantissaBits = 13;
constexpr std::uint32_t kBiasDifference = (127 - 15) << 23;

/// Drops the low `count` bits, rounding ties to even. A carry moves into the exponent, as it
/// should.
constexpr std::uint32_t round_off(std::uint32_t bits, int count) {
  const std::uint32_t is_odd = (bits >> count) & 1;
  return (bits + (1U << (count - 1)) - 1 + is_odd) >> count;
}

}  // namespace

float half_to_float(Half half) {
  const std::uint32_t magnitude = half & ~kHalfSign;
  std::uint32_t bits = (magnitude << kExtraMantissaBits) + kBiasDifference;
  if (magnitude >= kHalfInfinity) {
    bits |= kFloatInfinity;
  } else if (magnitude < kSmallestNormalHalf) {
    bits = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(bits | ((half & kHalfSign) << 16));
}

float brain_float_to_float(BrainFloat value) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16);
}

Half float_to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & kHalfSign;
  const std::uint32_t magnitude_bits = bits & ~kFloatSign;
  const auto magnitude = std::bit_cast<float>(magnitude_bits);
  if (magnitude_bits > kFloatInfinity) {
    return sign | kHalfNan;
  }
  if (magnitude >= 0x1p16F) {
    return sign | kHalfInfinity;
  }
  if (magnitude < 0x1p-14F) {
    // Floats just above 0.5 are spaced as subnormal halves are, so the addition does the rounding.
    const auto sum = std::bit_cast<std::uint32_t>(magnitude + 0.5F);
    return sign | (sum - std::bit_cast<std::uint32_t>(0.5F));
  }
  return sign | round_off(magnitude_bits - kBiasDifference, kExtraMantissaBits);
}

BrainFloat float_to_brain_float(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & ~kFloatSign) > kFloatInfinity) {
    return (bits >> 16) | kBrainFloatQuietBit;
  }
  return round_off(bits, 16);
}

}  // namespace rung
