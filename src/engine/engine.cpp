#include "engine/engine.h"

#include <utility>

namespace rung {

Engine::Engine(Model& model, MemoryBudget& budget, SchedulerOptions options, int max_queued)
    : max_jobs_(kMaxRunningChoices + max_queued),
      scheduler_(model, budget, std::move(options), [this] { --unfinished_jobs_; }),
      thread_([this](const std::stop_token& shutdown) { run(shutdown); }) {}

void Engine::submit(Job job) {
  int unfinished = unfinished_jobs_;
  do {
    if (unfinished >= max_jobs_) {
      fail(ErrorKind::kBusy, "the model is busy with {} other requests. Try again shortly.",
           unfinished);
    }
  } while (!unfinished_jobs_.compare_exchange_weak(unfinished, unfinished + 1));

  job.listener->on_queued();
  {
    const std::lock_guard lock(mutex_);
    arrivals_.push_back(std::move(job));
  }
  has_arrivals_.notify_one();
}

void Engine::run(const std::stop_token& shutdown) {
  while (true) {
    std::unique_lock lock(mutex_);
    has_arrivals_.wait(lock, shutdown,
                       [this] { return !arrivals_.empty() || !scheduler_.is_idle(); });
    // Read under the lock, so that no job which came before the shutdown is left behind.
    const bool is_stopping = shutdown.stop_requested();
    for (Job& job : arrivals_) {
      scheduler_.add(std::move(job));
    }
    arrivals_.clear();
    lock.unlock();

    if (is_stopping) {
      scheduler_.fail_all({ErrorKind::kBusy, "the model is being unloaded. Try again shortly."});
      return;
    }
    scheduler_.step(shutdown);
  }
}

}  // namespace rung
