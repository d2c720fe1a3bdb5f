// The one pool of compute threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace rung {

/// Runs a loop's iterations on several threads, the caller's among them. Workers spin briefly
/// between loops, since a forward pass starts hundreds, and then sleep.
class ThreadPool {
 public:
  /// `threads` counts the caller. Zero means one for each core that this process may use.
  explicit ThreadPool(int threads = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Calls `body(task, thread)` for each task in [0, count), and returns when all are done.
  /// `thread` is below size(), and picks scratch space. Each thread starts on a run of neighbouring
  /// tasks, so that it reads memory in one stream, and then helps the others. If a task throws, the
  /// first exception reaches the caller. Callers on different threads take turns; a task must not
  /// start a loop of its own.
  template <typename Body>
  void for_each(std::size_t count, const Body& body) {
    run(count, &body, [](const void* erased, std::size_t task, int thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    });
  }

 private:
  using Trampoline = void (*)(const void* body, std::size_t task, int thread);

  /// One thread's tasks, as `end << 32 | begin`. The owner takes from the front, others the back.
  struct alignas(64) Share {
    std::atomic<std::uint64_t> range = 0;
  };

  void run(std::size_t count, const void* body, Trampoline trampoline);
  void work(int thread);
  void run_tasks(int thread);
  void run_task(std::size_t task, int thread);
  void wait_for_loop(std::uint32_t last_seen);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  std::mutex caller_mutex_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;

  // What a worker reads to start a loop shares one cache line.
  alignas(64) std::atomic<std::uint32_t> loop_number_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<int> sleepers_ = 0;
  const void* body_ = nullptr;
  Trampoline trampoline_ = nullptr;

  alignas(64) std::atomic<std::size_t> unfinished_tasks_ = 0;
};

}  // namespace rung
