// What is kept of the last conversation, so that its next turn computes only what is new.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "model/sequence.h"

namespace rung {

class Checkpoints {
 public:
  /// Replaces what was kept. Each sequence holds some prefix of `tokens`.
  void keep(std::vector<Token> tokens, std::vector<Sequence> sequences);

  /// The longest sequence that `prompt` continues by at least one token. Everything else is
  /// dropped, so that an old conversation holds no memory beside a new one.
  std::optional<Sequence> take(std::span<const Token> prompt);

  /// Returns whether anything was kept.
  bool drop();

 private:
  std::vector<Token> tokens_;
  std::vector<Sequence> sequences_;
};

}  // namespace rung
