// Writes a GGUF file as a stream, whole or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "base/file.h"
#include "base/metadata.h"
#include "weights/tensor_info.h"

namespace rung {

class GgufWriter {
 public:
  /// Writes the header, from each tensor's name, type and shape. Throws kIo at once if the disk
  /// lacks room for the whole file.
  GgufWriter(const std::filesystem::path& path, const Metadata& metadata,
             std::span<const TensorInfo> tensors);

  /// The next bytes of the tensors, in their order. One call stays within one tensor.
  void append(std::span<const std::byte> bytes);

  /// Gives the file its name. Every tensor must be complete.
  void commit();

 private:
  void pass_finished_tensors();

  AtomicFile file_;
  std::vector<std::uint64_t> unwritten_bytes_;  // of each tensor
  std::size_t current_tensor_ = 0;
};

}  // namespace rung
