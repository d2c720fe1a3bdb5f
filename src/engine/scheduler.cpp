#include "engine/scheduler.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "base/log.h"

namespace rung {
namespace {

/// Answers that are under way wait for the whole batch, so it is kept short while there are any.
constexpr int kBatchTokensWhileDecoding = 128;

/// Many templates end a prompt with a few tokens, such as an opening <think>, that they leave out
/// when the same turn comes back as history. A checkpoint this far from the end still fits then.
constexpr int kCheckpointMargin = 8;

/// That checkpoint costs one more pass over the weights, so it must save at least this many tokens.
constexpr int kMinCheckpointGain = 64;

/// The model keeps the working space of its largest batch. So where memory is tight, batches stay
/// small and leave nearly all of it to the KV cache.
int choose_batch_tokens(const ModelSpec& spec, std::uint64_t spare_bytes) {
  constexpr std::uint64_t kSpareToWorkingSpace = 8;
  constexpr int kMinBatchTokens = 2 * kMaxRunningChoices;
  const std::uint64_t bytes_per_token = 2 * sizeof(float) * (spec.width + spec.feed_forward_width);
  const std::uint64_t affordable = spare_bytes / kSpareToWorkingSpace / bytes_per_token;
  return static_cast<int>(
      std::bit_floor(std::clamp<std::uint64_t>(affordable, kMinBatchTokens, kMaxBatchTokens)));
}

}  // namespace

/// What the choices of one job share.
struct Scheduler::Task {
  Job job;
  int unfinished_choices = 0;
  bool has_started = false;
  bool has_ended = false;
  int cached_tokens = 0;
  /// A prefix of the prompt, to be kept for the next turn.
  std::optional<Sequence> checkpoint;
  /// The length at which to replace `checkpoint`, or zero.
  int checkpoint_length = 0;
};

/// One choice. A job has a single stream until its prompt is computed.
struct Scheduler::Stream {
  std::shared_ptr<Task> task;
  int choice = 0;
  /// A prefix of the prompt followed by `generated`. It is emptied to free memory; computing it
  /// again gives the same bits.
  Sequence sequence;
  std::vector<Token> generated;
  TokenHistory history;
  std::shared_ptr<Constraint> constraint;
  /// It and all younger streams wait until some stream has finished and given its memory back.
  bool is_paused = false;
  /// It was in a batch that failed, and runs alone to show whether it was the cause.
  bool is_suspect = false;
  bool is_finished = false;

  int prompt_length() const { return static_cast<int>(task->job.prompt.size()); }

  int tokens_to_compute() const {
    return prompt_length() + static_cast<int>(generated.size()) - sequence.length();
  }

  bool is_decoding() const { return !generated.empty() && tokens_to_compute() == 1; }

  std::span<const Token> next_tokens() const {
    if (sequence.length() < prompt_length()) {
      return std::span(task->job.prompt).subspan(sequence.length());
    }
    return std::span(generated).subspan(sequence.length() - prompt_length());
  }
};

Scheduler::Scheduler(Model& model, std::uint64_t spare_bytes, std::function<void()> on_job_end)
    : model_(model),
      max_batch_tokens_(choose_batch_tokens(model.spec(), spare_bytes)),
      on_job_end_(std::move(on_job_end)) {}

Scheduler::~Scheduler() = default;

void Scheduler::add(Job job) {
  RUNG_CHECK(!job.prompt.empty() && job.max_tokens > 0 && job.choices > 0);
  auto task = std::make_shared<Task>();
  task->unfinished_choices = job.choices;
  task->job = std::move(job);
  streams_.push_back(
      {.task = std::move(task), .sequence = model_.new_sequence(), .history = TokenHistory()});
}

bool Scheduler::is_idle() const {
  return streams_.empty();
}

void Scheduler::step(const std::stop_token& interrupt) {
  end_cancelled_tasks();
  remove_finished_streams();
  if (streams_.empty()) {
    return;
  }
  plan();
  batch_.is_cancelled = [&] { return interrupt.stop_requested() || is_batch_cancelled(); };
  std::optional<BatchResult> result;
  try {
    result = model_.forward(batch_);
  } catch (const std::exception&) {
    recover(current_error());
  }
  if (result) {
    advance(*result);
  }
  remove_finished_streams();
}

void Scheduler::fail_all(const Error& error) {
  for (const Stream& stream : streams_) {
    end_task(*stream.task, &error);
  }
  streams_.clear();
}

// Planning

void Scheduler::plan() {
  batch_.entries.clear();
  batched_.clear();
  auto end_of_running = streams_.begin();
  for (int count = 0;
       count < kMaxRunningChoices && end_of_running != streams_.end() && !end_of_running->is_paused;
       ++count) {
    ++end_of_running;
  }

  const auto suspect = std::ranges::find_if(streams_.begin(), end_of_running, &Stream::is_suspect);
  if (suspect != end_of_running) {
    add_to_batch(suspect, max_batch_tokens_);
    return;
  }

  // Every answer under way gets its token, and prompts share the rest in order of arrival.
  const auto decoding = static_cast<int>(
      std::ranges::count_if(streams_.begin(), end_of_running, &Stream::is_decoding));
  int room = decoding > 0 ? std::min(kBatchTokensWhileDecoding, max_batch_tokens_) - decoding
                          : max_batch_tokens_;
  for (auto stream = streams_.begin(); stream != end_of_running; ++stream) {
    if (stream->is_decoding()) {
      add_to_batch(stream, 1);
    } else if (room > 0) {
      add_to_batch(stream, room);
      room -= static_cast<int>(batch_.entries.back().tokens.size());
    }
  }
}

void Scheduler::add_to_batch(StreamHandle stream, int max_tokens) {
  if (!stream->task->has_started) {
    start(*stream);
  }
  const std::span<const Token> tokens = stream->next_tokens();
  int count = std::min(static_cast<int>(tokens.size()), max_tokens);
  if (const int distance = stream->task->checkpoint_length - stream->sequence.length();
      distance > 0) {
    count = std::min(count, distance);
  }
  batch_.entries.push_back({.sequence = &stream->sequence,
                            .tokens = tokens.first(count),
                            .wanted_logits = count == stream->tokens_to_compute() ? 1 : 0});
  batched_.push_back(stream);
}

void Scheduler::start(Stream& stream) {
  Task& task = *stream.task;
  task.has_started = true;
  if (task.job.sampling.repetition_penalty != 1) {
    stream.history = TokenHistory(task.job.prompt);
  }
  task.checkpoint = checkpoints_.take(task.job.prompt);
  if (task.checkpoint) {
    stream.sequence = *task.checkpoint;
    task.cached_tokens = stream.sequence.length();
  }
  if (stream.tokens_to_compute() >= kMinCheckpointGain + kCheckpointMargin) {
    task.checkpoint_length = stream.prompt_length() - kCheckpointMargin;
  }
}

bool Scheduler::is_batch_cancelled() const {
  // One unwanted token is not worth the neighbours' repeating their pass. A chunk of prompt is.
  return std::ranges::any_of(batched_, [this](StreamHandle stream) {
    return stream->task->job.stop.stop_requested() &&
           (!stream->is_decoding() || batched_.size() == 1);
  });
}

// After a forward pass

void Scheduler::advance(const BatchResult& result) {
  std::size_t next_row = 0;
  for (std::size_t index = 0; index < batched_.size(); ++index) {
    const auto stream = batched_[index];
    Task& task = *stream->task;
    stream->is_suspect = false;
    if (stream->sequence.length() == task.checkpoint_length) {
      task.checkpoint = stream->sequence;
      task.checkpoint_length = 0;
    }
    if (batch_.entries[index].wanted_logits == 0) {
      continue;
    }
    try {
      sample_choices(stream, result.logits_row(next_row++));
    } catch (const std::exception&) {
      const Error error = current_error();
      end_task(task, &error);
    }
  }
}

void Scheduler::sample_choices(StreamHandle stream, std::span<const float> logits) {
  const auto end = std::next(stream);
  if (stream->generated.empty()) {
    // The copies share the prompt's pages, and draw their first tokens from the same logits.
    for (int choice = 1; choice < stream->task->job.choices; ++choice) {
      streams_.insert(end, *stream)->choice = choice;
    }
  }
  for (; stream != end && !stream->task->has_ended; ++stream) {
    sample(*stream, logits);
  }
}

void Scheduler::sample(Stream& stream, std::span<const float> logits) {
  Task& task = *stream.task;
  const Job& job = task.job;
  if (job.make_constraint && stream.generated.empty()) {
    stream.constraint = job.make_constraint();
  }
  mask_.resize(divide_up(logits.size(), 32));
  const bool is_limited = stream.constraint && stream.constraint->fill_mask(mask_);
  const Token token = sampler_.sample(logits, job.sampling, stream.history, stream.choice,
                                      is_limited ? TokenMask(mask_) : TokenMask());
  if (stream.constraint) {
    stream.constraint->accept(token);
  }
  stream.generated.push_back(token);
  stream.history.add_generated(token);
  if (job.top_logprobs) {
    sampler_.find_logprobs(logits, token, *job.top_logprobs, logprobs_);
  }

  const bool is_last = stream.history.generated() == job.max_tokens;
  const bool wants_more =
      job.listener->on_token({.choice = stream.choice,
                              .token = token,
                              .logprobs = job.top_logprobs ? &logprobs_ : nullptr,
                              .is_last = is_last});
  if (is_last || !wants_more) {
    stream.is_finished = true;
    keep_checkpoints(stream);
    if (--task.unfinished_choices == 0) {
      end_task(task, nullptr);
    }
  }
}

// After a failed pass, which left every sequence as it was

void Scheduler::recover(const Error& error) {
  if (error.kind() == ErrorKind::kCancelled) {
    return;
  }
  if (error.kind() == ErrorKind::kOutOfMemory && make_room()) {
    return;
  }
  if (batched_.size() == 1) {
    end_task(*batched_.front()->task, &error);
    return;
  }
  for (const auto stream : batched_) {
    stream->is_suspect = true;
  }
}

/// Takes the cheapest step that is left towards a batch that fits. The oldest stream never gives
/// way, so it finishes if it can fit alone, and then another is the oldest.
bool Scheduler::make_room() {
  if (free_idle_memory()) {
    return true;
  }
  const auto youngest = batched_.back();
  if (youngest == streams_.begin()) {
    return false;
  }
  log_debug("memory is short, so a request waits for an earlier one");
  youngest->is_paused = true;
  return true;
}

/// Drops the checkpoints, or else the KV cache of the youngest stream that is behind the batch.
bool Scheduler::free_idle_memory() {
  bool had_checkpoints = checkpoints_.drop();
  for (const Stream& stream : streams_) {
    had_checkpoints = had_checkpoints || stream.task->checkpoint.has_value();
    stream.task->checkpoint.reset();
    stream.task->checkpoint_length = 0;
  }
  if (had_checkpoints) {
    return true;
  }
  for (auto stream = std::prev(streams_.end()); stream != batched_.back(); --stream) {
    if (stream->sequence.length() > 0) {
      stream->sequence = model_.new_sequence();
      stream->task->cached_tokens = 0;
      stream->is_paused = true;
      return true;
    }
  }
  return false;
}

// Endings

void Scheduler::keep_checkpoints(const Stream& stream) {
  Task& task = *stream.task;
  if (stream.choice != 0 || !task.has_started) {
    return;
  }
  std::vector<Token> tokens = task.job.prompt;
  tokens.insert(tokens.end(), stream.generated.begin(), stream.generated.end());
  std::vector<Sequence> sequences = {stream.sequence};
  if (task.checkpoint) {
    sequences.push_back(*std::exchange(task.checkpoint, std::nullopt));
  }
  checkpoints_.keep(std::move(tokens), std::move(sequences));
}

void Scheduler::end_task(Task& task, const Error* failure) {
  if (std::exchange(task.has_ended, true)) {
    return;
  }
  on_job_end_();
  if (failure != nullptr) {
    task.job.listener->on_failed(*failure);
  } else {
    task.job.listener->on_completed({.cached_tokens = task.cached_tokens});
  }
}

void Scheduler::end_cancelled_tasks() {
  for (const Stream& stream : streams_) {
    if (!stream.task->has_ended && stream.task->job.stop.stop_requested()) {
      // A chat goes on after Ctrl-C, and a client that timed out tries again.
      keep_checkpoints(stream);
      const Error cancelled(ErrorKind::kCancelled, "the request was cancelled");
      end_task(*stream.task, &cancelled);
    }
  }
}

void Scheduler::remove_finished_streams() {
  // Paused streams try again once memory has come back, or they have no one left to wait for.
  bool should_resume = false;
  const Stream* oldest = streams_.empty() ? nullptr : &streams_.front();
  streams_.remove_if([&](const Stream& stream) {
    const bool is_over = stream.is_finished || stream.task->has_ended;
    should_resume = should_resume || (is_over && (stream.task->has_started || &stream == oldest));
    return is_over;
  });
  if (should_resume) {
    for (Stream& stream : streams_) {
      stream.is_paused = false;
    }
  }
}

}  // namespace rung
