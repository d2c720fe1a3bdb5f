#include "engine/checkpoints.h"

#include <algorithm>
#include <utility>

namespace rung {

void Checkpoints::keep(std::vector<Token> tokens, std::vector<Sequence> sequences) {
  tokens_ = std::move(tokens);
  sequences_ = std::move(sequences);
}

std::optional<Sequence> Checkpoints::take(std::span<const Token> prompt) {
  // The last token is always computed, since its logits are not kept.
  const std::span<const Token> reusable = prompt.first(prompt.size() - 1);
  const auto common_length = std::ranges::mismatch(tokens_, reusable).in1 - tokens_.begin();
  std::optional<Sequence> longest;
  for (Sequence& sequence : sequences_) {
    const int length_to_beat = longest ? longest->length() : 0;
    if (sequence.length() <= common_length && sequence.length() > length_to_beat) {
      longest = std::move(sequence);
    }
  }
  drop();
  return longest;
}

bool Checkpoints::drop() {
  const bool had_any = !sequences_.empty();
  keep({}, {});
  return had_any;
}

}  // namespace rung
