#include "measure/benchmark.h"

#include <algorithm>
#include <random>

#include "base/stopwatch.h"
#include "engine/sampler.h"
#include "measure/prefill.h"

namespace rung {
namespace {

class TokenSource {
 public:
  TokenSource(std::span<const Token> text, int vocabulary_size)
      : text_(text), any_token_(0, vocabulary_size - 1) {}

  std::vector<Token> take(int count) {
    std::vector<Token> tokens(count);
    std::generate(tokens.begin(), tokens.end(), [&] { return next(any_token_(random_)); });
    return tokens;
  }

  Token next(Token without_text) {
    return text_.empty() ? without_text : text_[taken_++ % text_.size()];
  }

 private:
  std::span<const Token> text_;
  std::size_t taken_ = 0;
  std::mt19937 random_;
  std::uniform_int_distribution<Token> any_token_;
};

void decode(Model& model, Sequence& sequence, int count, TokenSource& source, Profile& profile) {
  const SamplerOptions options = {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F};
  Sampler sampler;
  TokenHistory history;
  Token sampled = source.take(1).front();
  for (int step = 0; step < count; ++step) {
    const Token token = source.next(sampled);
    const BatchResult result = model.forward({.entries = {{&sequence, std::span(&token, 1), 1}}});
    const ProfileScope scope(&profile, "sampling");
    sampled = sampler.sample(result.logits, options, history);
    history.add_generated(sampled);
  }
}

}  // namespace

double PhaseResult::median_tps() const {
  std::vector<double> sorted = samples_tps;
  std::sort(sorted.begin(), sorted.end());
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

Work PhaseResult::median_rate() const {
  Work total;
  for (const OperationCost& operation : profile.operations()) {
    total += operation.work;
  }
  const double runs_per_second = median_tps() / tokens;
  return {.bytes = total.bytes * runs_per_second, .operations = total.operations * runs_per_second};
}

BenchmarkResult run_benchmark(Model& model, const BenchmarkPlan& plan) {
  TokenSource source(plan.text, model.spec().vocabulary_size);
  Sequence start = model.new_sequence();
  {
    // Wakes the threads and the processor's clock.
    Sequence warm_up = start;
    prefill(model, warm_up, source.take(2), true);
  }
  prefill(model, start, source.take(plan.depth), false);

  BenchmarkResult result;
  const auto repeat = [&](PhaseResult& phase, int tokens, const auto& run) {
    for (int repetition = 0; tokens > 0 && repetition < plan.repetitions; ++repetition) {
      Sequence sequence = start;
      model.set_profile(&phase.profile);
      const Stopwatch stopwatch;
      run(sequence);
      const double seconds = stopwatch.seconds();
      model.set_profile(nullptr);
      phase.samples_tps.push_back(tokens / seconds);
      phase.seconds += seconds;
      phase.tokens += tokens;
      result.kv_bytes = std::max(result.kv_bytes, sequence.bytes());
    }
  };
  repeat(result.prefill, plan.prompt_tokens, [&](Sequence& sequence) {
    prefill(model, sequence, source.take(plan.prompt_tokens), true);
  });

  const std::optional<ExpertCounts> before = model.expert_counts();
  ExpertTrace trace;
  model.set_expert_trace(model.streams_experts() ? &trace : nullptr);
  repeat(result.decode, plan.generated_tokens, [&](Sequence& sequence) {
    decode(model, sequence, plan.generated_tokens, source, result.decode.profile);
  });
  model.set_expert_trace(nullptr);
  if (before && result.decode.tokens > 0) {
    result.experts = model.expert_counts()->since(*before);
    result.best_hit_rate = best_hit_rate(trace);
  }
  return result;
}

}  // namespace rung
