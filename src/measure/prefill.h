// Adds tokens of any number to a sequence.
#pragma once

#include <functional>
#include <span>

#include "model/model.h"

namespace rung {

/// Covers `tokens` with batches of at most `most`, and with smaller ones if memory runs out.
void run_in_batches(int tokens, int most, const std::function<void(int first, int count)>& run);

/// Cuts `tokens` into batches. With `wants_logits`, the last token's are computed, as a server
/// must do to begin its answer.
void prefill(Model& model, Sequence& sequence, std::span<const Token> tokens, bool wants_logits);

}  // namespace rung
