#include "engine/engine.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <future>
#include <numeric>
#include <random>

#include <gtest/gtest.h>

#include "base/file.h"
#include "base/units.h"
#include "engine/scheduler.h"

namespace rung {
namespace {

const std::filesystem::path kLlama = "tests/fixtures/families/llama";
const std::filesystem::path kMistral = "tests/fixtures/families/mistral";

/// Each choice's tokens, with their log probabilities.
using Choices = std::vector<std::vector<std::pair<Token, float>>>;

struct Recorder : JobListener {
  void on_queued() override { ++times_queued; }

  bool on_token(const SampledToken& sampled) override {
    EXPECT_EQ(times_ended, 0);
    choices.at(sampled.choice).emplace_back(sampled.token, sampled.logprobs->chosen);
    return after_token();
  }

  void on_completed(const JobSavings& savings) override {
    cached_tokens = savings.cached_tokens;
    end();
  }

  void on_failed(const Error& error) override {
    failure = error.kind();
    end();
  }

  void end() {
    ASSERT_EQ(++times_ended, 1);
    ended.set_value();
  }

  std::function<bool()> after_token = [] { return true; };
  Choices choices;
  int cached_tokens = -1;
  std::optional<ErrorKind> failure;
  int times_queued = 0;
  int times_ended = 0;
  std::promise<void> ended;
  std::stop_source stop;
};

using Record = std::shared_ptr<Recorder>;

Record listen_to(Job& job) {
  auto recorder = std::make_shared<Recorder>();
  recorder->choices.resize(job.choices);
  job.listener = recorder;
  job.stop = recorder->stop.get_token();
  job.top_logprobs = 0;
  return recorder;
}

struct Rig {
  explicit Rig(const std::filesystem::path& path = kLlama / "model.gguf")
      : model(GgufFile(path), {}, pool, budget) {}

  Record add(Job job) {
    Record record = listen_to(job);
    scheduler.add(std::move(job));
    return record;
  }

  void finish() {
    for (int steps = 0; !scheduler.is_idle(); ++steps) {
      ASSERT_LT(steps, 100000);
      scheduler.step();
    }
  }

  Record run(Job job) {
    Record record = add(std::move(job));
    finish();
    return record;
  }

  /// The model keeps the working space of its largest batch, so that is taken first.
  void leave_free(std::uint64_t bytes) {
    const std::vector<Token> tokens(kMaxBatchTokens, 7);
    {
      Sequence sequence = model.new_sequence();
      model.forward({.entries = {{&sequence, tokens, kMaxRunningChoices}}});
    }
    budget.charge(budget.free_bytes() - bytes, "the test");
  }

  ThreadPool pool = ThreadPool(1);
  MemoryBudget budget = MemoryBudget(kGiB);
  Model model;
  Scheduler scheduler = Scheduler(model, kGiB);
};

Job random_job(unsigned seed, int prompt_length, int max_tokens, int choices = 1) {
  Job job = {.sampling = {.seed = seed}, .max_tokens = max_tokens, .choices = choices};
  std::mt19937 random(seed);
  for (int index = 0; index < prompt_length; ++index) {
    job.prompt.push_back(static_cast<Token>(10 + random() % 290));
  }
  return job;
}

Job next_turn(Job job, const Recorder& record, const std::vector<Token>& addition) {
  for (const auto& [token, logprob] : record.choices[0]) {
    job.prompt.push_back(token);
  }
  job.prompt.insert(job.prompt.end(), addition.begin(), addition.end());
  return job;
}

/// The least free memory, to within a few kilobytes, in which `job` completes alone.
std::uint64_t memory_needed_by(const Job& job) {
  std::uint64_t too_little = 0;
  std::uint64_t enough = 2 * kMiB;
  while (enough - too_little > 4 * kKiB) {
    const std::uint64_t middle = std::midpoint(too_little, enough);
    Rig rig;
    rig.leave_free(middle);
    (rig.run(job)->failure ? too_little : enough) = middle;
  }
  return enough;
}

template <typename T>
std::vector<T> read_values(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, kMiB);
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

TEST(Scheduler, GivesEachJobOfABatchTheTokenThatTransformersLikesBest) {
  const auto tokens = read_values<Token>(kLlama / "tokens.i32");
  const auto logits = read_values<float>(kLlama / "logits.f32");
  const std::size_t vocabulary = logits.size() / tokens.size();
  Rig rig;
  std::vector<Record> records;
  for (auto end = tokens.begin() + 1; end <= tokens.end() - 1; ++end) {
    records.push_back(rig.add({.prompt = {tokens.begin(), end}, .sampling = {.temperature = 0}}));
  }
  rig.finish();
  for (std::size_t position = 0; position < records.size(); ++position) {
    const auto row = std::span(logits).subspan(position * vocabulary, vocabulary);
    EXPECT_NEAR(row[records[position]->choices[0].at(0).first], std::ranges::max(row), 0.05);
  }
}

TEST(Scheduler, ServesAnswersTogetherAndBesideALongPrompt) {
  Rig rig;
  const Record first = rig.add(random_job(1, 5, 50));
  const Record second = rig.add(random_job(2, 9, 50));
  rig.scheduler.step();
  const Record long_one = rig.add(random_job(3, 3 * kMaxBatchTokens, 1));
  for (std::size_t steps = 1; steps < 5; ++steps) {
    EXPECT_EQ(first->choices[0].size(), steps);
    EXPECT_EQ(second->choices[0].size(), steps);
    EXPECT_TRUE(long_one->choices[0].empty());
    rig.scheduler.step();
  }
  rig.finish();
  EXPECT_EQ(first->choices[0].size(), 50);
  EXPECT_EQ(long_one->choices[0].size(), 1);
}

TEST(Scheduler, ChoicesDifferAndShareThePromptsMemory) {
  const Job single = random_job(1, 1500, 6);
  Rig rig;
  rig.leave_free(2 * memory_needed_by(single));
  const Record record = rig.add(random_job(1, 1500, 6, 4));
  // Four chunks of prompt at most, then one step for each token: no prompt is computed twice.
  for (int step = 0; step < 4 + 6; ++step) {
    rig.scheduler.step();
  }
  ASSERT_EQ(record->cached_tokens, 0);
  EXPECT_EQ(record->choices[0], Rig().run(single)->choices[0]);
  EXPECT_NE(record->choices[0], record->choices[1]);
  EXPECT_NE(record->choices[2], record->choices[3]);
}

TEST(Scheduler, CancelsWhileQueuedInPrefillAndInDecode) {
  Rig rig;
  const Record decoding = rig.add(random_job(1, 5, 50));
  const Record neighbour = rig.add(random_job(2, 5, 50));
  const Record prefilling = rig.add(random_job(3, 2000, 50));
  const Record queued = rig.add(random_job(4, 5, 50));
  rig.scheduler.step();
  for (const Record& record : {decoding, prefilling, queued}) {
    record->stop.request_stop();
  }
  rig.scheduler.step();
  for (const Record& record : {decoding, prefilling, queued}) {
    EXPECT_EQ(record->failure, ErrorKind::kCancelled);
    EXPECT_EQ(record->choices[0].size(), record == decoding ? 1 : 0);
  }
  rig.finish();
  EXPECT_EQ(neighbour->choices, Rig().run(random_job(2, 5, 50))->choices);
}

TEST(Scheduler, AnInterruptAbandonsThePassAndLosesNothing) {
  Rig rig;
  const Record record = rig.add(random_job(1, 40, 3));
  std::stop_source interrupt;
  interrupt.request_stop();
  rig.scheduler.step(interrupt.get_token());
  EXPECT_TRUE(record->choices[0].empty());
  rig.finish();
  EXPECT_EQ(record->choices, Rig().run(random_job(1, 40, 3))->choices);
}

TEST(Scheduler, OneJobsNaNDoesNotFailItsNeighbours) {
  constexpr Token kPoisoned = 5;
  const TensorInfo embeddings = *GgufFile(kMistral / "model.gguf").find_tensor("token_embd.weight");
  const std::size_t row_bytes = embeddings.bytes / embeddings.shape[1];
  std::string bytes = read_file(kMistral / "model.gguf", kMiB);
  bytes.replace(embeddings.offset + kPoisoned * row_bytes, row_bytes, row_bytes, '\xFF');
  const auto path = testing::TempDir() + fmt::format("poisoned-{}.gguf", getpid());
  write_file(path, bytes);
  Rig rig(path);
  std::filesystem::remove(path);

  Job healthy = random_job(1, 20, 10);
  healthy.sampling.logit_bias = {{kPoisoned, -100}};
  Job in_prompt = random_job(2, 20, 10);
  in_prompt.prompt[18] = kPoisoned;
  Job in_answer = random_job(3, 20, 10, 2);
  in_answer.sampling.logit_bias = {{kPoisoned, 100}};
  const std::vector<Record> records = {rig.add(in_prompt), rig.add(healthy), rig.add(in_answer),
                                       rig.add(healthy)};
  rig.finish();
  const Choices expected = Rig(kMistral / "model.gguf").run(healthy)->choices;
  EXPECT_EQ(records[0]->failure, ErrorKind::kNumeric);
  EXPECT_EQ(records[1]->choices, expected);
  EXPECT_EQ(records[2]->failure, ErrorKind::kNumeric);
  EXPECT_EQ(records[3]->choices, expected);
}

TEST(Scheduler, AListenerThatThrowsFailsOnlyItsOwnJob) {
  Rig rig;
  const Record broken = rig.add(random_job(1, 5, 5, 3));
  broken->after_token = []() -> bool { throw std::bad_alloc(); };
  const Record neighbour = rig.run(random_job(2, 5, 5));
  EXPECT_EQ(broken->failure, ErrorKind::kOutOfMemory);
  EXPECT_EQ(neighbour->choices, Rig().run(random_job(2, 5, 5))->choices);
}

TEST(Scheduler, WithMemoryForOneJobTheOthersWaitAndOnlyOneThatCannotFitFails) {
  const auto job = [](unsigned seed, int choices = 1) {
    return random_job(seed, 300, 300, choices);
  };
  Rig rig;
  rig.leave_free(memory_needed_by(job(1)));
  const std::vector<Record> records = {rig.add(job(1)), rig.add(job(2, 3)),
                                       rig.add(random_job(3, 300, 100000)), rig.add(job(4))};
  rig.finish();
  EXPECT_EQ(records[0]->choices, Rig().run(job(1))->choices);
  EXPECT_EQ(records[1]->choices, Rig().run(job(2, 3))->choices);
  EXPECT_EQ(records[2]->failure, ErrorKind::kOutOfMemory);
  EXPECT_EQ(records[3]->choices, Rig().run(job(4))->choices);
}

TEST(Scheduler, WhereMemoryIsTightHalfOfItCanHoldALongPrompt) {
  Job job = random_job(1, 2 * kMaxBatchTokens, 1);
  const Choices expected = Rig().run(job)->choices;
  Rig rig;
  const std::uint64_t spare_bytes = 2 * rig.model.sequence_bytes(2 * kMaxBatchTokens);
  rig.budget.charge(rig.budget.free_bytes() - spare_bytes, "the test");
  Scheduler scheduler(rig.model, spare_bytes);
  const Record record = listen_to(job);
  scheduler.add(job);
  while (!scheduler.is_idle()) {
    scheduler.step();
  }
  EXPECT_EQ(record->choices, expected);
}

TEST(Scheduler, TheNextTurnComputesOnlyWhatIsNew) {
  Rig rig;
  const Job first = random_job(1, 30, 10);
  const Job second = next_turn(first, *rig.run(first), {7, 8, 9});
  const Record record = rig.run(second);
  EXPECT_EQ(record->cached_tokens, 30 + 9);  // the last token of an answer is never fed back
  EXPECT_EQ(record->choices, Rig().run(second)->choices);
  EXPECT_EQ(rig.run(random_job(2, 60, 1))->cached_tokens, 0);
}

TEST(Scheduler, ReusesAPromptWhoseEndTheTemplateRewrote) {
  Rig rig;
  Job job = random_job(1, 200, 10);
  rig.run(job);
  job.prompt[197] = 3;
  job.prompt.resize(230, 4);
  const Record record = rig.run(job);
  EXPECT_GT(record->cached_tokens, 180);
  EXPECT_EQ(record->choices, Rig().run(job)->choices);
}

TEST(Scheduler, KeepsTheWorkOfACancelledJob) {
  Rig rig;
  const Job first = random_job(1, 30, 100);
  const Record cancelled = rig.add(first);
  rig.scheduler.step();
  cancelled->stop.request_stop();
  rig.finish();
  EXPECT_EQ(rig.run(next_turn(first, *cancelled, {7}))->cached_tokens, 30);
}

TEST(Scheduler, ArrivalsCancellationsAndShortMemoryNeverChangeAnAnswer) {
  const std::uint64_t enough_for_one = memory_needed_by(random_job(1, 700, 1));
  for (unsigned seed = 0; seed < 6; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    Rig rig;
    if (seed % 2 == 0) {
      rig.leave_free(enough_for_one);
    }
    std::vector<std::pair<Job, Record>> runs;
    for (int arrival = 0; arrival < 25; ++arrival) {
      // Few distinct seeds, so that prompts often continue one another.
      Job job = random_job(below(3), 1 + below(600), 1 + below(40), 1 + below(3));
      job.sampling.repetition_penalty = below(2) == 0 ? 1.0F : 1.3F;
      runs.emplace_back(job, rig.add(job));
      for (int steps = below(20); steps > 0; --steps) {
        rig.scheduler.step();
      }
      if (below(3) == 0) {
        runs[below(arrival + 1)].second->stop.request_stop();
      }
    }
    rig.finish();

    for (const auto& [job, record] : runs) {
      Choices expected = Rig().run(job)->choices;
      ASSERT_EQ(record->times_ended, 1);
      if (record->failure) {
        ASSERT_EQ(record->failure, ErrorKind::kCancelled);
        ASSERT_TRUE(record->stop.stop_requested());
        for (int choice = 0; choice < job.choices; ++choice) {
          expected[choice].resize(record->choices[choice].size());
        }
      }
      ASSERT_EQ(record->choices, expected) << "seed " << seed;
    }
  }
}

Record submit(Engine& engine, Job job, std::function<bool()> after_token = [] { return true; }) {
  Record record = listen_to(job);
  record->after_token = std::move(after_token);
  engine.submit(std::move(job));
  return record;
}

TEST(Engine, RefusesOneJobTooManyAndTakesItLater) {
  constexpr int kMaxQueued = 2;
  Rig rig;
  Engine engine(rig.model, kGiB, kMaxQueued);
  std::promise<void> gate;
  const auto wait_at_gate = [opened = gate.get_future().share()] {
    opened.wait();
    return true;
  };
  std::vector<Record> records(kMaxRunningChoices + kMaxQueued);
  std::ranges::generate(records, [&] { return submit(engine, random_job(1, 5, 3), wait_at_gate); });
  std::optional<ErrorKind> refusal;
  try {
    submit(engine, random_job(1, 5, 3));
  } catch (const Error& error) {
    refusal = error.kind();
  }
  gate.set_value();
  EXPECT_EQ(refusal, ErrorKind::kBusy);

  records[0]->ended.get_future().wait();
  records[0] = submit(engine, random_job(1, 5, 3));
  const Choices expected = Rig().run(random_job(1, 5, 3))->choices;
  for (const Record& record : records) {
    record->ended.get_future().wait();
    EXPECT_EQ(record->times_queued, 1);
    EXPECT_EQ(record->choices, expected);
  }
}

TEST(Engine, FailsUnfinishedJobsWhenDestroyed) {
  Rig rig;
  std::vector<Record> records(kMaxRunningChoices + 1);
  {
    Engine engine(rig.model, kGiB, 1);
    std::ranges::generate(records, [&] { return submit(engine, random_job(1, 5, 1000000)); });
  }
  for (const Record& record : records) {
    EXPECT_EQ(record->failure, ErrorKind::kBusy);
  }
}

}  // namespace
}  // namespace rung
