// Adds tokens of any number to a sequence.
#pragma once

#include <span>

#include "model/model.h"

namespace rung {

/// Cuts `tokens` into batches. With `wants_logits`, the last token's are computed, as a server
/// must do to begin its answer.
void prefill(Model& model, Sequence& sequence, std::span<const Token> tokens, bool wants_logits);

}  // namespace rung
