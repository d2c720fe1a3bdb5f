#include "grammar/time_limit.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "base/error.h"

namespace rung {
namespace {

constexpr std::chrono::milliseconds kCheckInterval(20);

struct Run {
  std::mutex mutex;
  std::condition_variable has_ended;
  std::optional<double> seconds_taken;  // set at the end
  std::exception_ptr error;
  std::atomic<bool> is_abandoned = false;
};

std::atomic<int> abandoned_runs = 0;
thread_local const Run* current_run = nullptr;

double read_seconds(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

void perform(Run& run, const std::function<void()>& work) {
  current_run = &run;
  std::exception_ptr error;
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  const std::lock_guard lock(run.mutex);
  run.error = std::move(error);
  run.seconds_taken = read_seconds(CLOCK_THREAD_CPUTIME_ID);
  if (run.is_abandoned) {
    --abandoned_runs;
  }
  run.has_ended.notify_one();
}

}  // namespace

std::optional<double> run_with_time_limit(double cpu_seconds, std::function<void()> work) {
  const auto run = std::make_shared<Run>();
  // The thread cannot end while this is held, so its clock and its handle stay valid.
  std::unique_lock lock(run->mutex);
  std::thread thread([run, work = std::move(work)] { perform(*run, work); });
  clockid_t clock = {};
  RUNG_CHECK(pthread_getcpuclockid(thread.native_handle(), &clock) == 0);

  const auto is_done = [&run] { return run->seconds_taken.has_value(); };
  while (!run->has_ended.wait_for(lock, kCheckInterval, is_done)) {
    if (read_seconds(clock) > cpu_seconds) {
      run->is_abandoned = true;
      ++abandoned_runs;
      const sched_param no_priority = {};
      pthread_setschedparam(thread.native_handle(), SCHED_IDLE, &no_priority);
      thread.detach();
      return std::nullopt;
    }
  }
  lock.unlock();
  thread.join();
  if (run->error) {
    std::rethrow_exception(run->error);
  }
  return run->seconds_taken;
}

void stop_if_abandoned() {
  if (current_run != nullptr && current_run->is_abandoned) {
    fail(ErrorKind::kCancelled, "the work was abandoned");
  }
}

int count_abandoned() {
  return abandoned_runs;
}

}  // namespace rung
