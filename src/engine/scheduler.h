// Serves many jobs with one model, by putting a piece of each into every forward pass.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <span>
#include <stop_token>
#include <vector>

#include "engine/checkpoints.h"
#include "engine/job.h"
#include "engine/sampler.h"
#include "model/model.h"

namespace rung {

/// Choices that advance in one step. Later ones wait.
inline constexpr int kMaxRunningChoices = 16;

/// Has no thread of its own, and is used from one. Older jobs come first, for time and for memory.
class Scheduler {
 public:
  /// `spare_bytes` is what the weights left of the memory budget.
  /// `on_job_end` is called just before each job's listener hears of its end.
  Scheduler(Model& model, std::uint64_t spare_bytes, std::function<void()> on_job_end = [] {});
  ~Scheduler();

  void add(Job job);
  bool is_idle() const;

  /// Runs at most one forward pass, which `interrupt` abandons. A failure goes to the listener of
  /// the job that caused it.
  void step(const std::stop_token& interrupt = {});

  void fail_all(const Error& error);

 private:
  struct Task;
  struct Stream;
  using StreamHandle = std::list<Stream>::iterator;

  void plan();
  void add_to_batch(StreamHandle stream, int max_tokens);
  void start(Stream& stream);
  bool is_batch_cancelled() const;

  void advance(const BatchResult& result);
  void sample_choices(StreamHandle stream, std::span<const float> logits);
  void sample(Stream& stream, std::span<const float> logits);

  void recover(const Error& error);
  bool make_room();
  bool free_idle_memory();

  void keep_checkpoints(const Stream& stream);
  void end_task(Task& task, const Error* failure);
  void end_cancelled_tasks();
  void remove_finished_streams();

  Model& model_;
  int max_batch_tokens_;
  std::function<void()> on_job_end_;
  Sampler sampler_;
  Logprobs logprobs_;
  std::vector<std::uint32_t> mask_;
  Checkpoints checkpoints_;
  std::list<Stream> streams_;  // oldest first
  Batch batch_;
  std::vector<StreamHandle> batched_;  // one for each entry of `batch_`
};

}  // namespace rung
