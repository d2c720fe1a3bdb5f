#include "base/thread_pool.h"

#include <chrono>
#include <optional>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/machine.h"

namespace rung {
namespace {

// Longer than the gap between two loops of a pass, and shorter than a wait for the disk.
constexpr std::chrono::microseconds kSpinTime{80};
constexpr int kSpinsPerYield = 256;
constexpr std::uint64_t kOneAtEnd = std::uint64_t{1} << 32;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Spins a short while, then lets another thread have the core in case cores are scarce.
template <typename Condition>
bool spin_until(const Condition& holds) {
  for (int spin = 0; spin < kSpinsPerYield; ++spin) {
    if (holds()) {
      return true;
    }
    relax();
  }
  std::this_thread::yield();
  return false;
}

std::optional<std::size_t> take_task(std::atomic<std::uint64_t>& range, bool from_front) {
  std::uint64_t seen = range.load(std::memory_order_relaxed);
  while (true) {
    const std::uint64_t begin = seen % kOneAtEnd;
    const std::uint64_t end = seen / kOneAtEnd;
    if (begin >= end) {
      return std::nullopt;
    }
    const std::uint64_t rest = from_front ? seen + 1 : seen - kOneAtEnd;
    if (range.compare_exchange_weak(seen, rest, std::memory_order_acquire,
                                    std::memory_order_relaxed)) {
      return from_front ? begin : end - 1;
    }
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads > 0 ? threads : usable_cores()) {
  try {
    for (int thread = 1; thread < size(); ++thread) {
      workers_.emplace_back([this, thread] { work(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::kOutOfMemory, "cannot start {} threads: {}. Pass a smaller --threads.", size(),
         error.what());
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  stopping_ = true;
  ++loop_number_;
  loop_number_.notify_all();
  for (std::thread& worker : workers_) {
    worker.join();
  }
}

void ThreadPool::run(std::size_t count, const void* body, Trampoline trampoline) {
  if (count == 1 || workers_.empty()) {
    for (std::size_t task = 0; task < count; ++task) {
      trampoline(body, task, 0);
    }
    return;
  }
  RUNG_CHECK(count < kOneAtEnd);
  const std::scoped_lock one_caller(caller_mutex_);
  body_ = body;
  trampoline_ = trampoline;
  unfinished_tasks_.store(count, std::memory_order_relaxed);
  const std::size_t threads = shares_.size();
  for (std::size_t thread = 0; thread < threads; ++thread) {
    const std::uint64_t begin = (count * thread + threads - 1) / threads;
    const std::uint64_t end = (count * (thread + 1) + threads - 1) / threads;
    shares_[thread].range.store(end * kOneAtEnd + begin, std::memory_order_release);
  }
  ++loop_number_;
  if (sleepers_ > 0) {
    loop_number_.notify_all();
  }

  // The loop ends when its tasks do, so a worker that is asleep or off its core delays nothing.
  run_tasks(0);
  while (!spin_until([this] { return unfinished_tasks_.load(std::memory_order_acquire) == 0; })) {
  }
  if (failed_.load(std::memory_order_relaxed)) {
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::work(int thread) {
  while (true) {
    const std::uint32_t loop = loop_number_;
    if (stopping_) {
      return;
    }
    run_tasks(thread);
    wait_for_loop(loop);
  }
}

void ThreadPool::run_tasks(int thread) {
  std::size_t finished = 0;
  for (int offset = 0; offset < size(); ++offset) {
    Share& share = shares_[(thread + offset) % size()];
    while (const std::optional<std::size_t> task = take_task(share.range, offset == 0)) {
      run_task(*task, thread);
      ++finished;
    }
  }
  if (finished > 0) {
    unfinished_tasks_.fetch_sub(finished, std::memory_order_release);
  }
}

void ThreadPool::run_task(std::size_t task, int thread) {
  if (failed_.load(std::memory_order_relaxed)) {
    return;
  }
  try {
    trampoline_(body_, task, thread);
  } catch (...) {
    const std::scoped_lock lock(failure_mutex_);
    if (!failed_.exchange(true)) {
      failure_ = std::current_exception();
    }
  }
}

void ThreadPool::wait_for_loop(std::uint32_t last_seen) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!spin_until([&] { return loop_number_.load(std::memory_order_acquire) != last_seen; })) {
    if (std::chrono::steady_clock::now() > deadline) {
      ++sleepers_;
      loop_number_.wait(last_seen);
      --sleepers_;
    }
  }
}

}  // namespace rung
