// Loops that do nothing but read memory or multiply bytes, to measure the machine's limits.
#pragma once

#include "kernels/simd/vectors.h"

namespace rung {
namespace {

template <int kStreams>
std::uint32_t read_streams(const std::byte* data, std::size_t bytes) {
  const std::size_t stream_bytes = bytes / kStreams;
  Words sums = {};
  for (std::size_t line = 0; line < stream_bytes; line += kCacheLineBytes) {
    RUNG_UNROLL
    for (int stream = 0; stream < kStreams; ++stream) {
      RUNG_UNROLL
      for (std::size_t offset = 0; offset < kCacheLineBytes; offset += sizeof sums) {
        sums += load<Words>(data + stream * stream_bytes + line + offset);
      }
    }
  }
  return __builtin_reduce_add(sums);
}

inline std::uint32_t read_memory(const std::byte* data, std::size_t bytes, int streams) {
  if (streams == 1) {
    return read_streams<1>(data, bytes);
  }
  return streams == 2 ? read_streams<2>(data, bytes) : read_streams<4>(data, bytes);
}

inline std::uint64_t spin_int8(std::uint64_t rounds) {
  constexpr int kPairs = 5;
  Ints sums[kPairs][2] = {};
  Ints first = Ints{} + 0x01020304;
  Ints second = first;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    RUNG_UNROLL
    for (auto& pair : sums) {
      pin(first, second);  // so that the compiler cannot reuse a product
      add_dot_bytes(pair, {Words(first), Words(second)}, Words(first));
      pin(pair[0], pair[1]);
    }
  }
  return rounds * sizeof sums * 2;  // a multiplication and an addition for each byte
}

}  // namespace
}  // namespace rung
