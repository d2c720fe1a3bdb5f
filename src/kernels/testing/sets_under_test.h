// The vector kernel sets that the tests compare with the scalar one.
#pragma once

#include <vector>

#include "kernels/kernels.h"

namespace rung {

/// The AVX-512 kernels over a software model of their instructions, so that any CPU tests them.
const Kernels& avx512_model_kernels();

inline std::vector<const Kernels*> sets_under_test() {
  std::vector<const Kernels*> sets = usable_kernels();
  sets.front() = &avx512_model_kernels();
  return sets;
}

}  // namespace rung
