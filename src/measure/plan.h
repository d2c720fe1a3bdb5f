// Works out whether a model fits and how fast it will run, from its header and the machine's
// limits.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "measure/limits.h"
#include "model/footprint.h"
#include "weights/experts/routing_history.h"

namespace rung {

struct PlanInput {
  ModelSpec spec;
  Footprint footprint;
  MachineLimits limits;
  /// Null if the model has not run here.
  const RoutingHistory* history = nullptr;
  /// Tokens whose KV cache the budget must hold.
  int context = 0;
};

/// What to expect of one budget.
struct Expectation {
  std::uint64_t memory_bytes = 0;
  bool fits = false;
  std::uint64_t cache_bytes = 0;
  double hit_rate = 1;
  /// For one token.
  double compute_seconds = 0;
  double read_seconds = 0;
  double decode_tps = 0;
  /// Of a prompt of kMaxBatchTokens.
  double prefill_tps = 0;
};

/// The least that works, with the context of `input`.
std::uint64_t smallest_memory_bytes(const PlanInput& input);
/// The least that keeps every weight in RAM.
std::uint64_t resident_memory_bytes(const PlanInput& input);

Expectation expect_at(const PlanInput& input, std::uint64_t memory_bytes);

struct PlanReport {
  std::string model;
  std::uint64_t file_bytes = 0;
  int threads = 0;
  PlanInput input;
  std::uint64_t memory_bytes = 0;
};

std::string format_as_text(const PlanReport& report);
std::string format_as_json(const PlanReport& report);

}  // namespace rung
