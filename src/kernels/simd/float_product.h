// Products in floating point: unquantised weights, and both halves of attention.
//
// A panel is elements[columns][kPanelRows]. The tile is as in int8_tile.h, with one column a step.
#pragma once

#include "kernels/kernels.h"
#include "kernels/simd/vectors.h"

namespace rung {
namespace {

struct FloatElement {
  using Stored = float;
  RUNG_INLINE static Floats widen(const Stored* source) { return load<Floats>(source); }
};

struct HalfElement {
  using Stored = std::uint16_t;
  RUNG_INLINE static Floats widen(const Stored* source) {
    return halves_to_floats(load<Halves>(source));
  }
};

struct BrainFloatElement {
  using Stored = std::uint16_t;
  RUNG_INLINE static Floats widen(const Stored* source) {
    return Floats(__builtin_convertvector(load<Halves>(source), Words) << 16);
  }
};

struct ByteElement {
  using Stored = std::int8_t;
  RUNG_INLINE static Floats widen(const Stored* source) { return to_floats(load<Bytes>(source)); }
};

struct FloatTileWork {
  const std::byte* panel;
  int columns;
  const float* activations;
  std::size_t activation_stride;
  float* output;
  std::size_t output_stride;
  bool adds_to_output;
  std::uintptr_t lead_bytes;  // from what is being read to what should be requested
};

template <typename Element, int kTokens>
[[gnu::noinline]] void float_tile(const FloatTileWork& work, int first_token) {
  using Stored = typename Element::Stored;
  constexpr int kColumnBytes = kPanelRows * sizeof(Stored);
  constexpr int kUnroll = 4;
  const auto* weights = reinterpret_cast<const Stored*>(work.panel);
  const float* activations = work.activations + first_token * work.activation_stride;
  float* output = work.output + first_token * work.output_stride;
  Prefetcher prefetcher = {.next = address_of(weights) + work.lead_bytes,
                           .step_bytes = kUnroll * kColumnBytes};

  Floats sums[kTokens][kPanelVectors] = {};
  if (work.adds_to_output) {
    RUNG_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      __builtin_memcpy(sums[token], output + token * work.output_stride, sizeof sums[token]);
    }
  }
  const auto add_column = [&](std::size_t column) RUNG_INLINE_LAMBDA {
    const Floats low = Element::widen(weights + column * kPanelRows);
    const Floats high = Element::widen(weights + column * kPanelRows + kLanes);
    RUNG_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Floats value = splat(activations[token * work.activation_stride + column]);
      sums[token][0] = multiply_add(low, value, sums[token][0]);
      sums[token][1] = multiply_add(high, value, sums[token][1]);
    }
  };
  const std::size_t columns = work.columns;
  std::size_t column = 0;
  for (; column + kUnroll <= columns; column += kUnroll) {
    prefetcher.request<kUnroll * kColumnBytes>();
    prefetcher.step();
    RUNG_UNROLL
    for (int offset = 0; offset < kUnroll; ++offset) {
      add_column(column + offset);
    }
  }
#pragma clang loop unroll(disable)
  for (; column < columns; ++column) {
    add_column(column);
  }
  RUNG_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    __builtin_memcpy(output + token * work.output_stride, sums[token], sizeof sums[token]);
  }
}

template <typename Element>
RUNG_INLINE void multiply_float_panel(const FloatTileWork& work, int tokens) {
  for_each_tile<kFloatTileTokens>(
      tokens, [&]<int kTokens>(int first) { float_tile<Element, kTokens>(work, first); });
}

template <typename Element>
void multiply_floats(const Product& product, std::uintptr_t lead_bytes) {
  constexpr int kChunkColumns = 512;
  for (int row = 0; row < product.rows; row += kPanelRows) {
    for (int column = 0; column < product.columns; column += kChunkColumns) {
      const std::size_t element = std::size_t{1} * row * product.columns + column * kPanelRows;
      const FloatTileWork work = {
          .panel = product.panels + element * sizeof(typename Element::Stored),
          .columns = smaller(kChunkColumns, product.columns - column),
          .activations = reinterpret_cast<const float*>(product.activations) + column,
          .activation_stride = static_cast<std::size_t>(product.columns),
          .output = product.output + row,
          .output_stride = product.output_stride,
          .adds_to_output = column > 0,
          .lead_bytes = lead_bytes,
      };
      multiply_float_panel<Element>(work, product.tokens);
    }
  }
}

template <typename Stored>
void pack_float_panel(const std::byte* rows, int columns, std::byte* panel) {
  for (std::ptrdiff_t column = 0; column < columns; ++column) {
    for (std::ptrdiff_t row = 0; row < kPanelRows; ++row) {
      store(load<Stored>(rows + (row * columns + column) * sizeof(Stored)),
            panel + (column * kPanelRows + row) * sizeof(Stored));
    }
  }
}

template <typename Stored>
void unpack_float_row(const std::byte* panel, int row, int columns, std::byte* destination) {
  for (std::ptrdiff_t column = 0; column < columns; ++column) {
    store(load<Stored>(panel + (column * kPanelRows + row) * sizeof(Stored)),
          destination + column * sizeof(Stored));
  }
}

}  // namespace
}  // namespace rung
