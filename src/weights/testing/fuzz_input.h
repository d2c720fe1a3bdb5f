// Gives a fuzzer's input a path, and checks what every accepted file promises.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>
#include <string>

#include "base/error.h"
#include "weights/tensor_info.h"

namespace rung {

/// A file in memory, which the next call overwrites.
inline std::string store_fuzz_input(const std::uint8_t* data, std::size_t size) {
  static const int descriptor = memfd_create("fuzz-input", 0);
  RUNG_CHECK(ftruncate(descriptor, 0) == 0);
  RUNG_CHECK(pwrite(descriptor, data, size, 0) == static_cast<ssize_t>(size));
  return fmt::format("/proc/self/fd/{}", descriptor);
}

inline void check_tensors_fit(std::span<const TensorInfo> tensors, std::uint64_t file_bytes) {
  for (const TensorInfo& tensor : tensors) {
    RUNG_CHECK(!tensor.shape.empty());
    RUNG_CHECK(tensor.offset <= file_bytes && tensor.bytes <= file_bytes - tensor.offset);
    // Doubles do not wrap, so a shape that overflows cannot pass for a small one.
    double values = 1;
    for (const std::uint64_t length : tensor.shape) {
      values *= static_cast<double>(length);
    }
    const TypeInfo& type = type_info(tensor.type);
    RUNG_CHECK(values / type.block_values * type.block_bytes == static_cast<double>(tensor.bytes));
  }
}

}  // namespace rung
