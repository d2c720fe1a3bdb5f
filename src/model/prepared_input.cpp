#include "model/prepared_input.h"

#include <algorithm>

#include "base/error.h"

namespace rung {
namespace {

std::size_t normed_stride(int columns) {
  return round_up<std::size_t>(columns, kKernelAlignment);
}

}  // namespace

PreparedInput::PreparedInput(Compute& compute)
    : compute_(compute), memory_(compute.budget), normed_(compute.budget) {}

const PreparedInput::Form* PreparedInput::find_form(TensorType type) const {
  for (const Form& form : forms()) {
    if (form.matrix->type == type) {
      return &form;
    }
  }
  return nullptr;
}

void PreparedInput::allocate(int tokens) {
  const auto bytes_of = [tokens](const Form& form) {
    return round_up(form.token_bytes * tokens, kKernelAlignment);
  };
  std::size_t total_bytes = 0;
  for (const Form& form : forms()) {
    total_bytes += bytes_of(form);
  }
  auto* next = memory_.reserve<std::byte>(total_bytes);
  for (Form& form : std::span(forms_).first(form_count_)) {
    form.memory = next;
    next += bytes_of(form);
  }
}

void PreparedInput::reserve(std::span<const Matrix* const> matrices, int tokens) {
  RUNG_CHECK(matrices.size() <= kMaxMatrices);
  form_count_ = 0;
  for (const Matrix* matrix : matrices) {
    if (find_form(matrix->type) == nullptr) {
      forms_[form_count_++] = {matrix, matrix->kernels.activation_bytes(matrix->columns)};
    }
  }
  allocate(tokens);
}

void PreparedInput::prepare(const LinearInput& input, std::span<const Matrix* const> matrices) {
  const ProfileScope scope(compute_.profile, "norm and quantise");
  reserve(matrices, input.tokens);
  const int columns = matrices.front()->columns;
  float* normed = input.norm_weights != nullptr
                      ? normed_.reserve<float>(compute_.pool.size() * normed_stride(columns))
                      : nullptr;
  compute_.for_each_token(input.tokens, [&](std::ptrdiff_t token, int thread) {
    const float* values = input.values + token * columns;
    if (normed != nullptr) {
      float* output = normed + thread * normed_stride(columns);
      compute_.kernels.rms_norm(values, input.norm_weights, columns, input.norm_epsilon, output);
      values = output;
    }
    for (const Form& form : forms()) {
      form.matrix->kernels.prepare(values, columns, form.memory + token * form.token_bytes);
    }
  });
}

void PreparedInput::gather(const PreparedInput& source, std::span<const int> tokens) {
  forms_ = source.forms_;
  form_count_ = source.form_count_;
  allocate(static_cast<int>(tokens.size()));
  for (std::size_t index = 0; index < form_count_; ++index) {
    const std::size_t bytes = forms_[index].token_bytes;
    std::byte* next = forms_[index].memory;
    for (const int token : tokens) {
      next = std::copy_n(source.forms_[index].memory + token * bytes, bytes, next);
    }
  }
}

const std::byte* PreparedInput::for_matrix(const Matrix& matrix, int first_token) const {
  const Form* form = find_form(matrix.type);
  RUNG_CHECK(form != nullptr);
  return form->memory + first_token * form->token_bytes;
}

}  // namespace rung
