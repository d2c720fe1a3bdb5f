// Perplexity by llama-perplexity's method, so that the two programs' figures can be compared.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "model/model.h"

namespace rung {

struct Perplexity {
  double value = 0;
  double standard_error = 0;
  int chunks = 0;
  int scored_tokens = 0;
};

inline constexpr int kShortestPerplexityChunk = 4;

/// Cuts `tokens` into whole chunks of `context`, and scores the second half of each. `bos`, if set,
/// replaces each chunk's first token. `report` gets the running figure after each chunk.
Perplexity measure_perplexity(Model& model, std::span<const Token> tokens, int context,
                              std::optional<Token> bos,
                              const std::function<void(const Perplexity&)>& report);

}  // namespace rung
