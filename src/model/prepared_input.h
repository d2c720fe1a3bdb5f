// A batch's activations, in the forms that some matrices take.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>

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

class PreparedInput {
 public:
  static constexpr std::size_t kMaxMatrices = 3;

  explicit PreparedInput(Compute& compute);

  /// Matrices of one type share one form.
  void prepare(const LinearInput& input, std::span<const Matrix* const> matrices);
  void prepare(const LinearInput& input, std::initializer_list<const Matrix*> matrices) {
    prepare(input, std::span(matrices));
  }

  /// Allocates now what a later call would, for this many tokens.
  void reserve(std::span<const Matrix* const> matrices, int tokens);

  /// Becomes a copy of some of `source`'s tokens.
  void gather(const PreparedInput& source, std::span<const int> tokens);

  const std::byte* for_matrix(const Matrix& matrix, int first_token = 0) const;

 private:
  struct Form {
    const Matrix* matrix = nullptr;
    std::size_t token_bytes = 0;
    std::byte* memory = nullptr;
  };

  std::span<const Form> forms() const { return std::span(forms_).first(form_count_); }
  const Form* find_form(TensorType type) const;
  void allocate(int tokens);

  Compute& compute_;
  std::array<Form, kMaxMatrices> forms_;
  std::size_t form_count_ = 0;
  Scratch memory_;
  Scratch normed_;
};

}  // namespace rung
