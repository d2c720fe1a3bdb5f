// The one int8 tile, which every quantised type shares.
//
//                    token 0    token 1    ...  kTokens
//                   +---------+---------+
//   rows 0..L-1     | partial | partial |    At each step, two vectors of weights (4 columns of
//                   +---------+---------+    L rows each) meet 4 bytes of each token, broadcast.
//   rows L..2L-1    | partial | partial |    L is kLanes.
//                   +---------+---------+
//
// Integer sums are exact. Floats come in once a block, in block order, whatever kTokens is.
#pragma once

#include "kernels/simd/activations.h"
#include "kernels/simd/formats.h"

namespace rung {
namespace {

/// A block's scales for one vector of rows, decoded.
template <typename Format, bool kHasGroups = (Format::kGroups > 1)>
struct Factors {
  Floats scale;
  Floats minimum;

  RUNG_INLINE void decode(PackedRows rows) {
    scale = rows.half(0);
    if constexpr (Format::kOffset == 0) {
      minimum = Format::minimum(rows);
    }
  }

  RUNG_INLINE Ints widen_group(Ints partial, unsigned /*group*/) const { return widen(partial); }

  RUNG_INLINE Floats add_block(Floats sum, Ints total, const ActivationBlock<Format>& block) const {
    if constexpr (Format::kOffset == 0) {
      sum = multiply_add(to_floats(total) * block.scale, scale, sum);
      return multiply_add(splat(block.sum), minimum, sum);
    } else {
      const Floats centred = multiply_add(to_floats(total), splat(block.scale), splat(block.sum));
      return multiply_add(centred, scale, sum);
    }
  }
};

template <typename Format>
struct Factors<Format, true> {
  Floats scale;
  Floats minimum;
  Ints multipliers[Format::kGroups];
  Shorts minimum_pairs[Format::kGroups / 2];

  RUNG_INLINE static Shorts even_bytes(Words bytes) {
    return Shorts(UnsignedShorts(bytes) << 8) >> 8;
  }

  RUNG_INLINE static Shorts odd_bytes(Words bytes) { return Shorts(bytes) >> 8; }

  RUNG_INLINE void decode(PackedRows rows) {
    scale = rows.half(0);
    minimum = Format::minimum(rows);
    RUNG_UNROLL
    for (int quad = 0; quad < Format::kGroups / 4; ++quad) {
      const Words scales = Format::group_scales(rows, quad);
      multipliers[4 * quad] = low_multiplier(even_bytes(scales));
      multipliers[4 * quad + 1] = low_multiplier(odd_bytes(scales));
      multipliers[4 * quad + 2] = high_multiplier(even_bytes(scales));
      multipliers[4 * quad + 3] = high_multiplier(odd_bytes(scales));
      const Words minimums = Format::group_minimums(rows, quad);
      minimum_pairs[2 * quad] = even_bytes(minimums);
      minimum_pairs[2 * quad + 1] = odd_bytes(minimums);
    }
  }

  RUNG_INLINE Ints widen_group(Ints partial, unsigned group) const {
    return widen_times(partial, multipliers[group]);
  }

  RUNG_INLINE Floats add_block(Floats sum, Ints total, const ActivationBlock<Format>& block) const {
    Ints minimums = {};
    RUNG_UNROLL
    for (int pair = 0; pair < Format::kGroups / 2; ++pair) {
      minimums += dot_shorts(minimum_pairs[pair], Shorts(splat_word(block.group_sums + 2 * pair)));
    }
    const Floats value = multiply_add(to_floats(total), scale, -(to_floats(minimums) * minimum));
    return multiply_add(value, splat(block.scale), sum);
  }
};

/// A block that is decoded as it is used. Best for a few tokens.
template <typename Format>
struct PackedBlock {
  static constexpr int kGroupsPerPattern = Format::kGroupsPerPattern;
  static constexpr int kPrefetchBytesPerGroup = kPackedBlockBytes<Format> / Format::kGroups;

  const std::byte* bytes;
  Factors<Format> factors[kPanelVectors];

  RUNG_INLINE static PackedBlock at(const std::byte* panel, std::size_t index) {
    PackedBlock block;
    block.bytes = panel + index * kPackedBlockBytes<Format>;
    RUNG_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      block.factors[vector].decode(block.rows(vector));
    }
    return block;
  }

  RUNG_INLINE PackedRows rows(int vector) const {
    return {.halves = bytes + packed_half_at<Format>(0, vector * kLanes),
            .words = bytes + packed_word_at<Format>(0, vector * kLanes)};
  }

  RUNG_INLINE Words quants(unsigned step, int vector) const {
    return Format::quants(rows(vector), step);
  }
};

/// A block that was decoded once, into the first-level cache, for many tokens.
template <typename Format>
struct DecodedBlock {
  static constexpr int kGroupsPerPattern = 1;
  static constexpr int kPrefetchBytesPerGroup = kCacheLineBytes;
  static constexpr int kSteps = Format::kValues / kStepValues;

  Words steps[kSteps][kPanelVectors];
  Factors<Format> factors[kPanelVectors];

  RUNG_INLINE static const DecodedBlock& at(const std::byte* blocks, std::size_t index) {
    return reinterpret_cast<const DecodedBlock*>(blocks)[index];
  }

  void decode(const std::byte* packed) {
    const auto block = PackedBlock<Format>::at(packed, 0);
    RUNG_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      factors[vector] = block.factors[vector];
      RUNG_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        steps[step][vector] = block.quants(step, vector);
      }
    }
  }

  RUNG_INLINE Words quants(unsigned step, int vector) const { return steps[step][vector]; }
};

/// Adds one group's products to `totals`.
template <typename Format, int kTokens, typename Block>
RUNG_INLINE void add_group(const Block& weights, unsigned group,
                           const ActivationBlock<Format>* const (&tokens)[kTokens],
                           Ints (&totals)[kTokens][kPanelVectors]) {
  constexpr int kGroupSteps = Format::kValues / Format::kGroups / kStepValues;
  constexpr int kRunSteps = smaller(kGroupSteps, steps_before_widening(Format::kBits));
  Ints partials[kTokens][kPanelVectors];
  RUNG_UNROLL
  for (unsigned in_group = 0; in_group < kGroupSteps; ++in_group) {
    const unsigned step = group * kGroupSteps + in_group;
    const Words quants[kPanelVectors] = {weights.quants(step, 0), weights.quants(step, 1)};
    RUNG_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Words bytes = splat_word(tokens[token]->quants + std::size_t{step} * kStepValues);
      RUNG_UNROLL
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        Ints& partial = partials[token][vector];
        partial = in_group % kRunSteps == 0 ? dot_bytes(quants[vector], bytes)
                                            : add_dot_bytes(partial, quants[vector], bytes);
        if ((in_group + 1) % kRunSteps == 0) {
          totals[token][vector] += weights.factors[vector].widen_group(partial, group);
          pin(totals[token][vector]);
        } else {
          pin(partial);
        }
      }
    }
  }
}

/// Part of a panel, and the tokens to multiply it by.
struct TileWork {
  const std::byte* weights;
  int blocks;
  const std::byte* activations;  // of the first token, at the first of those blocks
  std::size_t activation_stride;
  float* output;  // added to
  std::size_t output_stride;
};

/// The float sums stay in the output, since the registers are full and the load unit is not.
template <typename Format, typename Block, int kTokens>
[[gnu::noinline]] void int8_tile(TileWork work, int first_token, Prefetcher& shared_prefetcher) {
  Prefetcher prefetcher = shared_prefetcher;
  const std::byte* activations = work.activations + first_token * work.activation_stride;
  float* output = work.output + first_token * work.output_stride;
  for (int block = 0; block < work.blocks; ++block) {
    const Block& weights = Block::at(work.weights, block);
    const ActivationBlock<Format>* tokens[kTokens];
    RUNG_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const std::byte* row = activations + token * work.activation_stride;
      tokens[token] = reinterpret_cast<const ActivationBlock<Format>*>(row) + block;
    }

    Ints totals[kTokens][kPanelVectors] = {};
#pragma clang loop unroll(disable)
    for (unsigned pattern = 0; pattern < Format::kGroups / Block::kGroupsPerPattern; ++pattern) {
      RUNG_UNROLL
      for (unsigned group = 0; group < Block::kGroupsPerPattern; ++group) {
        prefetcher.advance<Block::kPrefetchBytesPerGroup>();
        add_group<Format>(weights, pattern * Block::kGroupsPerPattern + group, tokens, totals);
      }
    }

    RUNG_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const ActivationBlock<Format>& bytes = *tokens[token];
      float* sums = output + token * work.output_stride;
      Floats results[kPanelVectors];
      RUNG_UNROLL
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        results[vector] = weights.factors[vector].add_block(load<Floats>(sums + vector * kLanes),
                                                            totals[token][vector], bytes);
      }
      __builtin_memcpy(sums, results, sizeof results);
    }
  }
  shared_prefetcher = prefetcher;
}

}  // namespace
}  // namespace rung
