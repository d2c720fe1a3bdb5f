#include "measure/perplexity.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "engine/sampler.h"
#include "measure/prefill.h"

namespace rung {
namespace {

// Bounds the logits in memory: 39 MB for a vocabulary of 152,000.
constexpr int kScoredPerBatch = 64;

}  // namespace

Perplexity measure_perplexity(Model& model, std::span<const Token> tokens, int context,
                              std::optional<Token> bos,
                              const std::function<void(const Perplexity&)>& report) {
  RUNG_CHECK(context >= kShortestPerplexityChunk);
  Sampler sampler;
  Logprobs logprobs;
  Perplexity result;
  double sum = 0;
  double sum_of_squares = 0;
  for (; std::ssize(tokens) >= context; tokens = tokens.subspan(context)) {
    std::vector<Token> chunk(tokens.begin(), tokens.begin() + context);
    chunk.front() = bos.value_or(chunk.front());
    Sequence sequence = model.new_sequence();
    prefill(model, sequence, std::span(chunk).first(context / 2), false);

    // The last token is only predicted, and predicts nothing.
    run_in_batches(context - 1 - context / 2, kScoredPerBatch, [&](int offset, int count) {
      const int first = context / 2 + offset;
      const BatchResult batch =
          model.forward({.entries = {{&sequence, std::span(chunk).subspan(first, count), count}}});
      for (int row = 0; row < count; ++row) {
        const Token next = chunk[first + row + 1];
        if (next >= model.spec().vocabulary_size) {
          fail(ErrorKind::kBadFile, "the tokenizer gave id {}, but the model has only {} tokens",
               next, model.spec().vocabulary_size);
        }
        sampler.find_logprobs(batch.logits_row(row), next, 0, logprobs);
        sum -= logprobs.chosen;
        sum_of_squares += std::pow(logprobs.chosen, 2);
      }
      result.scored_tokens += count;
    });

    const double mean = sum / result.scored_tokens;
    const double variance = std::max(sum_of_squares / result.scored_tokens - mean * mean, 0.0);
    result.value = std::exp(mean);
    result.standard_error =
        result.value * std::sqrt(variance / std::max(result.scored_tokens - 1, 1));
    ++result.chunks;
    report(result);
  }
  return result;
}

}  // namespace rung
