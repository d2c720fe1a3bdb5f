#include "convert/tensor_encoder.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "quant/codec.h"

namespace rung {
namespace {

constexpr std::uint64_t kValuesPerTask = 1 << 15;  // stays in a core's cache
constexpr std::uint64_t kTasksPerRound = 128;

/// A vector counts as a column, so that a bias is reordered as its matrix's rows are.
std::uint64_t columns_of(const TensorInfo& tensor) {
  return tensor.shape.size() > 1 ? tensor.shape.front() : 1;
}

/// Rows 0, 1, 2, 3, ... of a head come from its rows 0, size / 2, 1, size / 2 + 1, ...
std::uint64_t interleaved_source_row(std::uint64_t row, std::uint64_t head_size) {
  const std::uint64_t place = row % head_size;
  return row - place + place / 2 + place % 2 * (head_size / 2);
}

float largest_magnitude(TensorType type) {
  if (type == TensorType::kF32) {
    return std::numeric_limits<float>::max();
  }
  // Every block format keeps its scales as half floats.
  return type == TensorType::kBF16 ? 0x1.FEp127F : 65504;
}

}  // namespace

TensorEncoder::TensorEncoder(const TensorFiles& files, std::string source_name, ThreadPool& pool)
    : files_(files), source_name_(std::move(source_name)), pool_(pool), scratch_(pool.size()) {}

void TensorEncoder::encode(const PlannedTensor& tensor, const Sink& sink) {
  for (const SourceRows& rows : tensor.sources) {
    encode_rows(tensor, rows, sink);
  }
}

void TensorEncoder::encode_rows(const PlannedTensor& tensor, const SourceRows& rows,
                                const Sink& sink) {
  const TensorInfo& source = *rows.tensor;
  const std::uint64_t columns = columns_of(source);
  const std::uint64_t row_bytes = encoded_bytes(tensor.target.type, columns);
  const std::uint64_t rows_per_task = divide_up(kValuesPerTask, columns);
  const std::uint64_t rows_per_round = rows_per_task * kTasksPerRound;
  for (std::uint64_t round_start = 0; round_start < rows.count; round_start += rows_per_round) {
    const std::uint64_t round_rows = std::min(rows_per_round, rows.count - round_start);
    encoded_.resize(round_rows * row_bytes);
    pool_.for_each(divide_up(round_rows, rows_per_task), [&](std::size_t task, int thread) {
      const std::uint64_t task_start = task * rows_per_task;
      const std::uint64_t task_rows = std::min(rows_per_task, round_rows - task_start);
      Scratch& scratch = scratch_[thread];
      read_rows({&source, rows.first + round_start + task_start, task_rows},
                tensor.interleaved_head_size, scratch);
      check_range(source, tensor.target.type, scratch.values);
      encode_values(tensor.target.type, scratch.values,
                    std::span(encoded_).subspan(task_start * row_bytes, task_rows * row_bytes));
    });
    sink(encoded_, encoded_bytes(source.type, round_rows * columns));
  }
}

void TensorEncoder::read_rows(const SourceRows& rows, int interleaved_head_size,
                              Scratch& scratch) const {
  const TensorInfo& source = *rows.tensor;
  const std::uint64_t row_bytes = encoded_bytes(source.type, columns_of(source));
  scratch.source.resize(rows.count * row_bytes);
  if (interleaved_head_size == 0) {
    files_.read(source, rows.first * row_bytes, scratch.source);
  } else {
    for (std::uint64_t row = 0; row < rows.count; ++row) {
      const std::uint64_t source_row =
          interleaved_source_row(rows.first + row, interleaved_head_size);
      files_.read(source, source_row * row_bytes,
                  std::span(scratch.source).subspan(row * row_bytes, row_bytes));
    }
  }
  scratch.values.resize(rows.count * columns_of(source));
  decode_values(source.type, scratch.source, scratch.values);
}

void TensorEncoder::check_range(const TensorInfo& source, TensorType target_type,
                                std::span<const float> values) const {
  const float limit = largest_magnitude(target_type);
  for (const float value : values) {
    if (std::abs(value) <= limit) {
      continue;
    }
    if (!std::isfinite(value)) {
      fail(ErrorKind::kBadFile,
           "{} is damaged: tensor {} holds {}. Download it again, or use another checkpoint.",
           source_name_, source.name, std::isnan(value) ? "NaN" : "infinity");
    }
    fail(ErrorKind::kUnsupported,
         "{} has the weight {} in tensor {}, which is too large for {}. Convert it to f32.",
         source_name_, value, source.name, type_info(target_type).name);
  }
}

}  // namespace rung
