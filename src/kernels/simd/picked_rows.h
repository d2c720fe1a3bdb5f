// Multiplies one token by a choice of rows that lie as the file has them, for sparse activations.
//
// The picked rows are packed a block at a time, in the first-level cache, and go through the one
// int8 tile. The rows in between are never read.
#pragma once

#include "kernels/kernels.h"
#include "kernels/simd/int8_tile.h"
#include "kernels/simd/packing.h"

namespace rung {
namespace {

/// The rows of this panel and then those of the next, which are requested while it is computed.
struct PickedPanel {
  const std::byte* rows[2 * kPanelRows];
};

template <typename Format>
class PickedBlock : public PackedBlock<Format> {
 public:
  static constexpr int kPrefetchBytesPerGroup = 0;

  RUNG_INLINE void open(const std::byte* panel, std::size_t index) {
    const auto& rows = reinterpret_cast<const PickedPanel*>(panel)->rows;
    const std::size_t offset = index * kBlockBytes<Format>;
    request_ahead(rows + kPanelRows, index);
    pack_blocks<Format>([&](int row) RUNG_INLINE_LAMBDA { return rows[row] + offset; }, packed_);
    PackedBlock<Format>::open(packed_, 0);
  }

 private:
  /// Where several blocks share a cache line, they share out the rows too.
  RUNG_INLINE static void request_ahead(const std::byte* const* rows, std::size_t index) {
    constexpr int kTurns = kBlockBytes<Format> <= kCacheLineBytes / 2 ? 2 : 1;
    RUNG_UNROLL
    for (int row = 0; row < kPanelRows; row += kTurns) {
      const Prefetcher prefetcher = {.next = address_of(rows[row + index % kTurns])};
      prefetcher.request<kBlockBytes<Format>>(index * kBlockBytes<Format>);
    }
  }

  alignas(kCacheLineBytes) std::byte packed_[kPackedBlockBytes<Format>];
};

template <typename Format>
void multiply_picked_rows(const Product& product, const int* picked) {
  const int blocks = product.columns / Format::kValues;
  const std::size_t row_bytes = blocks * kBlockBytes<Format>;
  for (int first = 0; first < product.rows; first += kPanelRows) {
    PickedPanel panel;
    for (int row = 0; row < 2 * kPanelRows; ++row) {
      panel.rows[row] = product.panels + picked[smaller(first + row, product.rows - 1)] * row_bytes;
    }
    __builtin_memset(product.output + first, 0, kPanelRows * sizeof(float));
    const TileWork work = {.weights = reinterpret_cast<const std::byte*>(&panel),
                           .blocks = blocks,
                           .activations = product.activations,
                           .output = product.output + first};
    Prefetcher unused;
    int8_tile<Format, PickedBlock, 1>({work}, 0, unused);
  }
}

}  // namespace
}  // namespace rung
