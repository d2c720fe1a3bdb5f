#include "model/linear.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"

namespace rung {
namespace {

// A patch's products go to a buffer of this size, which stays in the thread's cache.
constexpr int kPatchRows = 64;
constexpr int kPatchTokens = 128;
static_assert(kPatchRows % kMaxPanelRows == 0);

// With few tokens a task is a memory read. Short ones let the threads finish together.
constexpr int kFewTokens = 16;
constexpr std::size_t kShortTaskBytes = 16 * kKiB;

void add_to(float* __restrict sums, const float* __restrict values, int size) {
  for (int index = 0; index < size; ++index) {
    sums[index] += values[index];
  }
}

int streams_for(const Matrix& matrix, int tokens) {
  return tokens == 1 && matrix.kernels.multiply_pair != nullptr ? 2 : 1;
}

Work work_of(const Matrix& matrix, int tokens) {
  return {.bytes = static_cast<double>(matrix.packed_bytes()),
          .operations = 2.0 * matrix.rows * matrix.columns * tokens};
}

}  // namespace

/// Cuts one matrix's product into patches, and the patches into tasks. Neighbouring patches share
/// their tokens, so a thread keeps those in its cache and reads the weights as a stream.
class Linear::Grid {
 public:
  Grid() = default;

  /// With two `streams`, a task takes a patch from each half of the matrix.
  Grid(const Matrix& matrix, int tokens, int streams) : rows_(matrix.rows), tokens_(tokens) {
    if (tokens <= kFewTokens) {
      const int wanted = static_cast<int>(divide_up(kShortTaskBytes / streams, matrix.row_bytes));
      patch_rows_ = std::min(round_up(wanted, matrix.kernels.panel_rows), kPatchRows);
    }
    constexpr int kWholeTiles = 8;
    patch_tokens_ = round_up(divide_up(tokens, divide_up(tokens, kPatchTokens)), kWholeTiles);
    row_patches_ = divide_up(rows_, patch_rows_);
    patches_ = row_patches_ * divide_up(tokens_, patch_tokens_);
    tasks_ = divide_up(patches_, streams);
  }

  std::size_t patches() const { return patches_; }
  std::size_t tasks() const { return tasks_; }

  Patch operator[](std::size_t index) const {
    const int row = static_cast<int>(index % row_patches_) * patch_rows_;
    const int token = static_cast<int>(index / row_patches_) * patch_tokens_;
    return {.first_row = row,
            .rows = std::min(patch_rows_, rows_ - row),
            .first_token = token,
            .tokens = std::min(patch_tokens_, tokens_ - token)};
  }

 private:
  int rows_ = 0;
  int tokens_ = 0;
  int patch_rows_ = kPatchRows;
  int patch_tokens_ = kPatchTokens;
  std::size_t row_patches_ = 0;
  std::size_t patches_ = 0;
  std::size_t tasks_ = 0;
};

Linear::Linear(Compute& compute)
    : compute_(compute),
      activations_(compute.budget),
      normed_(compute.budget),
      patches_(compute.budget, compute.pool.size() * 2 * kPatchRows * kPatchTokens * sizeof(float),
               "the threads' working space") {}

float* Linear::patch_memory(int thread, int which) const {
  return patches_.as<float>() + (2 * thread + which) * kPatchRows * kPatchTokens;
}

void Linear::prepare(const LinearInput& input, std::span<Operand> operands) {
  const ProfileScope scope(compute_.profile, "norm and quantise");
  const int columns = operands[0].matrix->columns;
  std::size_t total_bytes = 0;
  std::array<std::size_t, kMaxMatrices> offsets = {};
  std::array<bool, kMaxMatrices> is_first_of_type = {};
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const Matrix& matrix = *operands[index].matrix;
    operands[index].token_bytes = matrix.kernels.activation_bytes(columns);
    std::size_t first = 0;
    while (operands[first].matrix->type != matrix.type) {
      ++first;
    }
    is_first_of_type[index] = first == index;
    offsets[index] = first == index ? total_bytes : offsets[first];
    if (first == index) {
      total_bytes += round_up(operands[index].token_bytes * input.tokens, kKernelAlignment);
    }
  }
  auto* memory = activations_.reserve<std::byte>(total_bytes);
  for (std::size_t index = 0; index < operands.size(); ++index) {
    operands[index].activations = memory + offsets[index];
  }

  const std::size_t normed_stride = round_up<std::size_t>(columns, kKernelAlignment);
  auto* normed = normed_.reserve<float>(compute_.pool.size() * normed_stride);
  compute_.for_each_token(input.tokens, [&](std::ptrdiff_t token, int thread) {
    const float* values = input.values + token * columns;
    if (input.norm_weights != nullptr) {
      float* output = normed + thread * normed_stride;
      compute_.kernels.rms_norm(values, input.norm_weights, columns, input.norm_epsilon, output);
      values = output;
    }
    for (std::size_t index = 0; index < operands.size(); ++index) {
      const Operand& operand = operands[index];
      if (is_first_of_type[index]) {
        operand.matrix->kernels.prepare(values, columns,
                                        operand.activations + token * operand.token_bytes);
      }
    }
  });
}

void Linear::multiply(std::span<const Job> jobs) {
  const auto product_of = [](const Job& job) -> Product {
    const Matrix& matrix = *job.operand->matrix;
    return {
        .panels = matrix.panels + job.patch.first_row * matrix.row_bytes,
        .rows = round_up(job.patch.rows, matrix.kernels.panel_rows),
        .columns = matrix.columns,
        .activations = job.operand->activations + job.patch.first_token * job.operand->token_bytes,
        .tokens = job.patch.tokens,
        .output = job.products,
        .output_stride = kPatchRows,
    };
  };
  const Job& first = jobs.front();
  const Job& last = jobs.back();
  // Operands share their activations exactly when they are of one type.
  const bool is_pair = jobs.size() == 2 &&
                       streams_for(*first.operand->matrix, first.patch.tokens) == 2 &&
                       first.operand->activations == last.operand->activations &&
                       first.patch.rows == last.patch.rows;
  if (is_pair) {
    first.operand->matrix->kernels.multiply_pair(product_of(first), product_of(last));
  }
  for (const Job& job : jobs) {
    const Matrix& matrix = *job.operand->matrix;
    if (!is_pair) {
      matrix.kernels.multiply(product_of(job));
    }
    for (int token = 0; !matrix.bias.empty() && token < job.patch.tokens; ++token) {
      add_to(job.products + token * kPatchRows, &matrix.bias[job.patch.first_row], job.patch.rows);
    }
  }
}

void Linear::write_output(const Job& job, const Projection& projection) {
  const Patch& patch = job.patch;
  for (std::ptrdiff_t token = 0; token < patch.tokens; ++token) {
    const float* products = job.products + token * kPatchRows;
    float* output =
        projection.output + (patch.first_token + token) * projection.matrix.rows + patch.first_row;
    if (projection.adds_to_output) {
      add_to(output, products, patch.rows);
    } else {
      std::copy_n(products, patch.rows, output);
    }
  }
}

void Linear::project(std::string_view operation, const LinearInput& input,
                     std::initializer_list<Projection> projections) {
  RUNG_CHECK(projections.size() <= kMaxMatrices);
  std::array<Operand, kMaxMatrices> operands;
  std::array<Grid, kMaxMatrices> grids;
  std::array<std::size_t, kMaxMatrices + 1> first_task = {};
  Work work;
  for (std::size_t index = 0; index < projections.size(); ++index) {
    const Matrix& matrix = projections.begin()[index].matrix;
    operands[index].matrix = &matrix;
    grids[index] = Grid(matrix, input.tokens, streams_for(matrix, input.tokens));
    first_task[index + 1] = first_task[index] + grids[index].tasks();
    work += work_of(matrix, input.tokens);
  }
  prepare(input, std::span(operands).first(projections.size()));

  const ProfileScope scope(compute_.profile, operation, work);
  compute_.pool.for_each(first_task[projections.size()], [&](std::size_t task, int thread) {
    std::size_t index = 0;
    while (task >= first_task[index + 1]) {
      ++index;
    }
    const Grid& grid = grids[index];
    std::array<Job, 2> jobs;
    int count = 0;
    for (std::size_t patch = task - first_task[index]; patch < grid.patches();
         patch += grid.tasks()) {
      jobs[count] = {&operands[index], grid[patch], patch_memory(thread, count)};
      ++count;
    }
    multiply(std::span(jobs).first(count));
    for (const Job& job : std::span(jobs).first(count)) {
      write_output(job, projections.begin()[index]);
    }
  });
}

void Linear::project_gated(std::string_view operation, const LinearInput& input, const Matrix& gate,
                           const Matrix& up, float* output) {
  std::array<Operand, 2> operands = {{{.matrix = &gate}, {.matrix = &up}}};
  prepare(input, operands);

  Work work = work_of(gate, input.tokens);
  work += work_of(up, input.tokens);
  const ProfileScope scope(compute_.profile, operation, work);
  const Grid grid(gate, input.tokens, 1);  // the gate and up matrices are two streams already
  compute_.pool.for_each(grid.tasks(), [&](std::size_t task, int thread) {
    const Patch patch = grid[task];
    float* gates = patch_memory(thread, 0);
    float* ups = patch_memory(thread, 1);
    multiply(std::array{Job{&operands[0], patch, gates}, Job{&operands[1], patch, ups}});
    for (std::ptrdiff_t token = 0; token < patch.tokens; ++token) {
      compute_.kernels.gated_silu(
          gates + token * kPatchRows, ups + token * kPatchRows, patch.rows,
          output + (patch.first_token + token) * gate.rows + patch.first_row);
    }
  });
}

}  // namespace rung
