// Multiplies a batch's activations by weight matrices, on all threads.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string_view>

#include "model/compute.h"
#include "model/matrix.h"

namespace rung {

struct LinearInput {
  const float* values;  // [tokens, the matrices' columns]
  int tokens;
  /// If set, each token goes through an RMS norm with these weights first.
  const float* norm_weights = nullptr;
  float norm_epsilon = 0;
};

struct Projection {
  const Matrix& matrix;
  float* output;  // [tokens, rows]
  bool adds_to_output = false;
};

/// `operation` names the work in a profile.
class Linear {
 public:
  explicit Linear(Compute& compute);

  /// Up to three matrices that share an input run as one loop, with one wait at its end.
  void project(std::string_view operation, const LinearInput& input,
               std::initializer_list<Projection> projections);

  /// output = silu(gate * input) * (up * input), while both products are still in the cache.
  void project_gated(std::string_view operation, const LinearInput& input, const Matrix& gate,
                     const Matrix& up, float* output);

 private:
  static constexpr std::size_t kMaxMatrices = 3;

  /// A matrix, with the input in the form that its type takes.
  struct Operand {
    const Matrix* matrix = nullptr;
    std::byte* activations = nullptr;
    std::size_t token_bytes = 0;
  };

  /// The rows and tokens of one task.
  struct Patch {
    int first_row;
    int rows;
    int first_token;
    int tokens;
  };

  /// One patch of one operand, and where its products go.
  struct Job {
    const Operand* operand;
    Patch patch;
    float* products;  // [tokens, kPatchRows]
  };

  class Grid;

  void prepare(const LinearInput& input, std::span<Operand> operands);
  float* patch_memory(int thread, int which) const;
  static void multiply(std::span<const Job> jobs);
  static void write_output(const Job& job, const Projection& projection);

  Compute& compute_;
  Scratch activations_;
  Scratch normed_;
  Buffer patches_;
};

}  // namespace rung
