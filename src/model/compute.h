// What every block of the forward pass computes with.
#pragma once

#include <cstddef>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "kernels/kernels.h"
#include "model/profile.h"

namespace rung {

struct Compute {
  const Kernels& kernels;
  ThreadPool& pool;
  MemoryBudget& budget;
  Profile* profile = nullptr;

  /// Calls `body(token, thread)` for light work on each token. A few tokens stay on this thread,
  /// where they finish sooner than others could be told of them.
  template <typename Body>
  void for_each_token(int tokens, const Body& body) const {
    constexpr int kTokensPerTask = 4;
    pool.for_each(
        (tokens + kTokensPerTask - 1) / kTokensPerTask, [&](std::size_t task, int thread) {
          const int first = static_cast<int>(task) * kTokensPerTask;
          for (int token = first; token < tokens && token < first + kTokensPerTask; ++token) {
            body(token, thread);
          }
        });
  }
};

/// Working memory that grows to the largest batch seen, and is charged to the budget.
class Scratch {
 public:
  explicit Scratch(MemoryBudget& budget) : budget_(budget) {}

  /// Room for `count` values. What it held is lost if it has to grow.
  template <typename T>
  T* reserve(std::size_t count) {
    if (count * sizeof(T) > buffer_.size()) {
      buffer_ = {};
      buffer_ = Buffer(budget_, count * sizeof(T), "a batch's working space");
    }
    return buffer_.as<T>();
  }

 private:
  MemoryBudget& budget_;
  Buffer buffer_;
};

}  // namespace rung
