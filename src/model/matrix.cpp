#include "model/matrix.h"

#include "quant/codec.h"

namespace rung {

void Matrix::read_row(int row, std::span<float> values) const {
  if (is_by_neuron) {
    decode_values(type, {panels + row * row_bytes, row_bytes}, values);
    return;
  }
  std::vector<std::byte> encoded(row_bytes);
  const int in_panel = row % kernels.panel_rows;
  kernels.unpack_row(panels + (row - in_panel) * row_bytes, in_panel, columns, encoded.data());
  decode_values(type, encoded, values);
}

}  // namespace rung
