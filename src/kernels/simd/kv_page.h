// The layout of one head's page of keys and values, in 16 and in 8 bits.
//
// The keys are a packed matrix with a row for each position, so scores are an ordinary product.
// The values follow, as float panels in which a position is a column and a dimension is a row.
#pragma once

#include "kernels/kernels.h"
#include "kernels/simd/float_product.h"
#include "kernels/simd/packing.h"
#include "kernels/simd/quantised_product.h"

namespace rung {
namespace {

/// Where dimension `index` of a position's value lies, in elements from the first panel.
constexpr std::size_t value_element_at(int index, int slot) {
  return (index / kPanelRows * kPagePositions + slot) * kPanelRows + index % kPanelRows;
}

struct HalfPage {
  using ValueElement = HalfElement;

  static std::size_t key_bytes(int head_size) { return head_size * sizeof(std::uint16_t); }
  static std::size_t values_at(int head_size) { return kPagePositions * key_bytes(head_size); }
  static std::size_t page_bytes(int head_size) { return 2 * values_at(head_size); }

  static void store_position(const float* key, const float* value, int head_size, int slot,
                             std::byte* page) {
    auto* keys = reinterpret_cast<std::uint16_t*>(page) +
                 slot / kPanelRows * kPanelRows * head_size + slot % kPanelRows;
    auto* values = reinterpret_cast<std::uint16_t*>(page + values_at(head_size));
    for (int index = 0; index < head_size; index += kLanes) {
      const Halves halves = floats_to_halves(load<Floats>(key + index));
      RUNG_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        keys[(index + lane) * kPanelRows] = halves[lane];
      }
      store(floats_to_halves(load<Floats>(value + index)), values + value_element_at(index, slot));
    }
  }

  /// Returns the queries as `score` takes them.
  static const std::byte* prepare_queries(const float* queries, int /*values*/,
                                          std::byte* /*scratch*/) {
    return reinterpret_cast<const std::byte*>(queries);
  }

  static void score(const Product& product, std::uintptr_t lead_bytes) {
    multiply_floats<HalfElement>(product, lead_bytes);
  }

  static void apply_value_scales(const std::byte* /*page*/, int /*head_size*/, int /*begin*/,
                                 int /*end*/, float* /*weights*/) {}
};

/// Keys are Q8_0, and meet int8 queries. Each position's value has one scale, kept between the keys
/// and the values; it is multiplied into the softmax weight.
struct BytePage {
  using ValueElement = ByteElement;
  using Format = FormatOf<TensorType::kQ8_0>;

  static std::size_t key_bytes(int head_size) {
    return head_size / Format::kValues * kBlockBytes<Format>;
  }
  static std::size_t scales_at(int head_size) { return kPagePositions * key_bytes(head_size); }
  static std::size_t values_at(int head_size) {
    return scales_at(head_size) + kPagePositions * sizeof(float);
  }
  static std::size_t page_bytes(int head_size) {
    return values_at(head_size) + kPagePositions * head_size;
  }

  static void store_position(const float* key, const float* value, int head_size, int slot,
                             std::byte* page) {
    std::byte* packed = page + slot / kPanelRows * kPanelRows * key_bytes(head_size);
    for (int index = 0; index < head_size; index += Format::kValues) {
      const float peak = peak_of<false>(key + index, Format::kValues);
      std::byte block[kBlockBytes<Format>];
      store(floats_to_halves(splat(peak / kLargestQuant))[0], block + Format::kHalvesAt);
      round_to_bytes(key + index, Format::kValues, peak, block + Format::kWordsAt);
      pack_block<Format>(block, slot % kPanelRows, packed);
      packed += kPackedBlockBytes<Format>;
    }

    const float peak = peak_of<false>(value, head_size);
    store(peak / kLargestQuant, page + scales_at(head_size) + slot * sizeof(float));
    for (int index = 0; index < head_size; index += kPanelRows) {
      round_to_bytes(value + index, kPanelRows, peak,
                     page + values_at(head_size) + value_element_at(index, slot));
    }
  }

  static const std::byte* prepare_queries(const float* queries, int values, std::byte* scratch) {
    prepare_quantised<Format>(queries, values, scratch);
    return scratch;
  }

  static void score(const Product& product, std::uintptr_t lead_bytes) {
    multiply_streaming<Format>(product, lead_bytes);
  }

  static void apply_value_scales(const std::byte* page, int head_size, int begin, int end,
                                 float* weights) {
    const auto* scales = reinterpret_cast<const float*>(page + scales_at(head_size));
    for (int slot = begin / kLanes * kLanes; slot < end; slot += kLanes) {
      store(load<Floats>(weights + slot) * load<Floats>(scales + slot), weights + slot);
    }
  }
};

}  // namespace
}  // namespace rung
