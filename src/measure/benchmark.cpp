#include "measure/benchmark.h"

#include <algorithm>
#include <random>

#include "engine/sampler.h"
#include "measure/prefill.h"
#include "measure/stopwatch.h"

namespace rung {
namespace {

std::vector<Token> random_tokens(int count, const Model& model, std::mt19937& random) {
  std::uniform_int_distribution<Token> any_token(0, model.spec().vocabulary_size - 1);
  std::vector<Token> tokens(count);
  std::generate(tokens.begin(), tokens.end(), [&] { return any_token(random); });
  return tokens;
}

void decode(Model& model, Sequence& sequence, int count, Profile& profile) {
  const SamplerOptions options = {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F};
  Sampler sampler;
  TokenHistory history;
  Token token = 0;
  for (int step = 0; step < count; ++step) {
    const BatchResult result = model.forward({.entries = {{&sequence, std::span(&token, 1), 1}}});
    const ProfileScope scope(&profile, "sampling");
    token = sampler.sample(result.logits, options, history);
    history.add_generated(token);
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
  std::mt19937 random;
  Sequence start = model.new_sequence();
  {
    // Wakes the threads and the processor's clock.
    Sequence warm_up = start;
    prefill(model, warm_up, random_tokens(2, model, random), true);
  }
  prefill(model, start, random_tokens(plan.depth, model, random), false);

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
  const std::vector<Token> prompt = random_tokens(plan.prompt_tokens, model, random);
  repeat(result.prefill, plan.prompt_tokens,
         [&](Sequence& sequence) { prefill(model, sequence, prompt, true); });
  repeat(result.decode, plan.generated_tokens, [&](Sequence& sequence) {
    decode(model, sequence, plan.generated_tokens, result.decode.profile);
  });
  return result;
}

}  // namespace rung
