// Each AVX-512 intrinsic that the kernels use, written from its description in Intel's manual.
#include <cmath>
#include <limits>

#include "kernels/testing/sets_under_test.h"
#include "quant/half.h"

// Inlined and unrolled, the model would take minutes to compile.
#define RUNG_INLINE inline
#define RUNG_INLINE_LAMBDA
#define RUNG_UNROLL
#define RUNG_LANES 16
#include "kernels/simd/vectors.h"

namespace rung {
namespace {

// NOLINTBEGIN(readability-identifier-naming)
constexpr int _MM_FROUND_TO_NEAREST_INT = 0;

Ints _mm512_dpbusd_epi32(Ints sums, Words unsigned_bytes, Words signed_bytes) {
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int shift = 0; shift < 32; shift += 8) {
      const int product = static_cast<std::uint8_t>(unsigned_bytes[lane] >> shift) *
                          static_cast<std::int8_t>(signed_bytes[lane] >> shift);
      sums[lane] = static_cast<int>(std::int64_t{sums[lane]} + product);  // wraps
    }
  }
  return sums;
}

Ints _mm512_madd_epi16(Shorts left, Shorts right) {
  Ints sums;
  for (int lane = 0; lane < kLanes; ++lane) {
    sums[lane] = left[2 * lane] * right[2 * lane] + left[2 * lane + 1] * right[2 * lane + 1];
  }
  return sums;
}

Ints _mm512_cvtps_epi32(Floats values) {
  Ints rounded;
  for (int lane = 0; lane < kLanes; ++lane) {
    const bool fits = std::abs(values[lane]) < 0x1p31F;
    rounded[lane] =
        fits ? static_cast<int>(std::nearbyint(values[lane])) : std::numeric_limits<int>::min();
  }
  return rounded;
}

Floats _mm512_cvtph_ps(Halves halves) {
  Floats values;
  for (int lane = 0; lane < kLanes; ++lane) {
    values[lane] = half_to_float(halves[lane]);
  }
  return values;
}

Halves _mm512_cvtps_ph(Floats values, int /*rounding*/) {
  Halves halves;
  for (int lane = 0; lane < kLanes; ++lane) {
    halves[lane] = float_to_half(values[lane]);
  }
  return halves;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace
}  // namespace rung

#include "kernels/avx512_operations.h"
#include "kernels/simd/table.h"

namespace rung {

const Kernels& avx512_model_kernels() {
  static constexpr Kernels kTable = make_table("avx512_model");
  return kTable;
}

}  // namespace rung
