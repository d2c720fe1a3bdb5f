// Where a tensor lies in a model's files, and what it holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "quant/tensor_type.h"

namespace rung {

struct TensorInfo {
  std::string name;
  TensorType type = TensorType::kF32;
  /// Innermost first, as GGUF has it: a matrix is {columns, rows}. Never empty.
  std::vector<std::uint64_t> shape;
  std::size_t part = 0;      // which file of a split model
  std::uint64_t offset = 0;  // from the start of that file
  std::uint64_t bytes = 0;
};

}  // namespace rung
