#include "measure/prefill.h"

#include <algorithm>

namespace rung {

void prefill(Model& model, Sequence& sequence, std::span<const Token> tokens, bool wants_logits) {
  while (!tokens.empty()) {
    const std::size_t count = std::min<std::size_t>(tokens.size(), model.max_batch_tokens());
    const int wanted_logits = wants_logits && count == tokens.size() ? 1 : 0;
    model.forward({.entries = {{&sequence, tokens.first(count), wanted_logits}}});
    tokens = tokens.subspan(count);
  }
}

}  // namespace rung
