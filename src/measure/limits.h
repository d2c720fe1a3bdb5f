// Measures the two limits of this machine: decoding is a memory read, and prefill is arithmetic.
#pragma once

#include <cstdint>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "kernels/kernels.h"

namespace rung {

struct MachineLimits {
  double memory_gbps = 0;
  double int8_gops = 0;
};

/// Each figure is the best of several tries on all of the pool's threads. Memory is read over about
/// `model_bytes`, so that the processor's caches help as much as they help the model.
MachineLimits measure_limits(const Kernels& kernels, ThreadPool& pool, MemoryBudget& budget,
                             std::uint64_t model_bytes);

}  // namespace rung
