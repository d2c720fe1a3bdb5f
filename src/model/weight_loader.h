// Checks a file's tensors against the shapes that a model expects, and reads them into memory.
#pragma once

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

  /// Returns the memory that the matrices now point into. Throws if the file has a tensor that
  /// nothing asked for, since running without it would give wrong answers in silence.
  Buffer read_matrices(ThreadPool& pool, MemoryBudget& budget);

 private:
  const TensorInfo& find(const std::string& name) const;
  const TensorInfo& claim(const std::string& name, const std::vector<std::uint64_t>& shape);

  const GgufFile& file_;
  const Kernels& kernels_;
  std::vector<Matrix*> matrices_;
  std::set<std::string> claimed_;
};

}  // namespace rung
