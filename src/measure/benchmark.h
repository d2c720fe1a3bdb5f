// Raw prefill and decode speed, with no speculation and no prefix cache.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/model.h"
#include "model/profile.h"

namespace rung {

struct BenchmarkPlan {
  int prompt_tokens = 512;
  int generated_tokens = 128;
  /// Both phases start after this many tokens, as in llama-bench.
  int depth = 0;
  int repetitions = 3;
  /// Both phases are fed from this, each repetition going on where the last stopped. If it is
  /// empty, the prompt is random tokens and decoding follows its own samples.
  std::vector<Token> text;
};

struct PhaseResult {
  /// Tokens a second in each repetition. Empty if the phase had no tokens.
  std::vector<double> samples_tps;
  /// Summed over the repetitions.
  Profile profile;
  double seconds = 0;
  int tokens = 0;

  double median_tps() const;
  /// Bytes read and operations done in a second, at the median speed.
  Work median_rate() const;
};

struct BenchmarkResult {
  PhaseResult prefill;
  PhaseResult decode;
  /// The most that the KV cache held.
  std::uint64_t kv_bytes = 0;
  /// Of decoding, if the model has experts.
  std::optional<ExpertCounts> experts;
  double best_hit_rate = 1;
};

/// Decoding includes sampling each token.
BenchmarkResult run_benchmark(Model& model, const BenchmarkPlan& plan);

}  // namespace rung
