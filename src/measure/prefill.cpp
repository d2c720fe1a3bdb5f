#include "measure/prefill.h"

#include <algorithm>

#include "base/error.h"

namespace rung {

void run_in_batches(int tokens, int most, const std::function<void(int first, int count)>& run) {
  for (int first = 0; first < tokens;) {
    const int count = std::min(most, tokens - first);
    try {
      run(first, count);
      first += count;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kOutOfMemory || count == 1) {
        throw;
      }
      most = count > kMaxBatchTokens ? std::max(count / 2, kMaxBatchTokens) : count / 2;
    }
  }
}

void prefill(Model& model, Sequence& sequence, std::span<const Token> tokens, bool wants_logits) {
  const auto size = static_cast<int>(tokens.size());
  run_in_batches(size, model.max_batch_tokens(), [&](int first, int count) {
    const int wanted_logits = wants_logits && first + count == size ? 1 : 0;
    model.forward({.entries = {{&sequence, tokens.subspan(first, count), wanted_logits}}});
  });
}

}  // namespace rung
