// The thread that runs one model's scheduler, and the bounded queue in front of it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "engine/job.h"
#include "engine/scheduler.h"
#include "model/model.h"

namespace rung {

/// The thread sleeps while there is no work. Destroying the engine fails unfinished jobs.
class Engine {
 public:
  /// Takes `max_queued` jobs beyond the kMaxRunningChoices that can run together.
  /// `model` must outlive the engine, and have no other user. `budget` is the model's.
  Engine(Model& model, MemoryBudget& budget, SchedulerOptions options, int max_queued);

  /// From any thread. Throws kBusy if the queue is full, and then never calls the listener.
  void submit(Job job);

 private:
  void run(const std::stop_token& shutdown);

  int max_jobs_;
  std::atomic<int> unfinished_jobs_ = 0;
  Scheduler scheduler_;
  std::mutex mutex_;
  std::condition_variable_any has_arrivals_;
  std::vector<Job> arrivals_;
  std::jthread thread_;  // last, so that it stops before the rest is destroyed
};

}  // namespace rung
