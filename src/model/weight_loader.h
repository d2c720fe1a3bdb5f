// Checks a file's tensors against the shapes that a model expects, and reads them into memory.
#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <vector>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "model/matrix.h"
#include "weights/gguf.h"

namespace rung {

struct MatrixShape {
  int rows;
  int columns;
};

/// Matrices are declared first and read together, so that a bad or oversized file is refused
/// before any large read, and so that all of them share one run of huge pages.
class WeightLoader {
 public:
  WeightLoader(const GgufFile& file, const Kernels& kernels) : file_(file), kernels_(kernels) {}

  bool has(const std::string& name) const { return file_.find_tensor(name) != nullptr; }

  /// How many rows the matrix `stem`.weight has.
  int rows_of(const std::string& stem) const;

  std::vector<float> read_vector(const std::string& name, int size);

  /// Describes `stem`.weight and reads `stem`.bias if there is one. `matrix` must stay where it is
  /// until `read_matrices`.
  void declare(const std::string& stem, MatrixShape shape, Matrix& matrix);

  /// The tensor `stem`.weight, which has a matrix for each expert. `matrix` describes any one of
  /// them, and gets no weights.
  TensorInfo declare_stacked(const std::string& stem, MatrixShape shape, int experts,
                             Matrix& matrix);

  /// Throws if the file has a tensor that nothing asked for, since running without it would give
  /// wrong answers in silence.
  void require_all_declared() const;

  /// Returns the memory that the matrices now point into.
  Buffer read_matrices(ThreadPool& pool, MemoryBudget& budget);

 private:
  const TensorInfo& find(const std::string& name) const;
  const TensorInfo& claim(const std::string& name, std::initializer_list<int> sizes);
  Matrix describe(const TensorInfo& tensor, MatrixShape shape) const;

  const GgufFile& file_;
  const Kernels& kernels_;
  std::vector<Matrix*> matrices_;
  std::set<std::string> claimed_;
};

}  // namespace rung
