// Moves quantised rows between the file's layout and a panel's, which formats.h describes.
#pragma once

#include "kernels/simd/formats.h"

namespace rung {
namespace {

template <typename Format>
RUNG_INLINE void pack_block(const std::byte* block, int row, std::byte* packed) {
  RUNG_UNROLL
  for (int index = 0; index < Format::kHalves; ++index) {
    store(load<std::uint16_t>(block + Format::kHalvesAt + 2 * index),
          packed + packed_half_at<Format>(index, row));
  }
  RUNG_UNROLL
  for (int index = 0; index < Format::kWords; ++index) {
    const auto word = load<std::uint32_t>(block + Format::kWordsAt + 4 * index);
    store(Format::template rearrange<false>(index, word),
          packed + packed_word_at<Format>(index, row));
  }
}

template <typename Format>
void pack_quantised_panel(const std::byte* rows, int columns, std::byte* panel) {
  const std::size_t blocks = columns / Format::kValues;
  for (std::size_t block = 0; block < blocks; ++block) {
    for (int row = 0; row < kPanelRows; ++row) {
      pack_block<Format>(rows + (row * blocks + block) * kBlockBytes<Format>, row,
                         panel + block * kPackedBlockBytes<Format>);
    }
  }
}

template <typename Format>
void unpack_quantised_row(const std::byte* panel, int row, int columns, std::byte* destination) {
  for (int column = 0; column < columns; column += Format::kValues) {
    for (int index = 0; index < Format::kHalves; ++index) {
      store(load<std::uint16_t>(panel + packed_half_at<Format>(index, row)),
            destination + Format::kHalvesAt + 2 * index);
    }
    for (int index = 0; index < Format::kWords; ++index) {
      const auto word = load<std::uint32_t>(panel + packed_word_at<Format>(index, row));
      store(Format::template rearrange<true>(index, word),
            destination + Format::kWordsAt + 4 * index);
    }
    panel += kPackedBlockBytes<Format>;
    destination += kBlockBytes<Format>;
  }
}

}  // namespace
}  // namespace rung
