// A weight matrix in memory, packed for the kernels in use.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "kernels/kernels.h"

namespace rung {

struct Matrix {
  std::string name;
  TensorType type = TensorType::kF32;
  int rows = 0;  // outputs
  int columns = 0;
  std::size_t row_bytes = 0;
  MatrixKernels kernels = {};
  /// Not owned. The last panel is filled up with rows of zeros.
  const std::byte* panels = nullptr;
  /// In place of panels it has whole rows, as the file does, so that single ones can be skipped.
  bool is_by_neuron = false;
  std::vector<float> bias;  // [rows], or empty

  std::size_t packed_bytes() const { return round_up(rows, kernels.panel_rows) * row_bytes; }

  /// Decodes one row, as an embedding look-up does.
  void read_row(int row, std::span<float> values) const;
};

}  // namespace rung
