// What limits the tokens that an answer may hold, such as a grammar or a budget for reasoning.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/token.h"

namespace rung {

/// One bit for each row of the model's output head, which may have more rows than the tokenizer
/// has tokens. Token t is allowed if bit t % 32 of word t / 32 is set.
using TokenMask = std::span<std::uint32_t>;

/// Follows one choice, on the engine's thread. For each token the engine calls `fill_mask`,
/// samples, and calls `accept`, all before the listener hears of the token. It never goes back:
/// a draft is checked one token at a time, and only sampled tokens are accepted.
/// An exception fails the job, and no other.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// Returns false if the next token is free, and then need not touch `mask`. Otherwise overwrites
  /// all of it. A mask that allows nothing fails the job.
  virtual bool fill_mask(TokenMask mask) = 0;

  /// Called for every token, free or not.
  virtual void accept(Token token) = 0;

  /// The tokens that spell the text which must come next, or none. They are only a draft: they are
  /// checked like any other, so a wrong or different spelling costs time and changes no answer.
  /// Asked at most once for each forward pass. Must leave the state as it was.
  virtual std::vector<Token> forced_tokens() = 0;
};

/// Called once for each choice, on the engine's thread, so it must be quick: compile beforehand.
using ConstraintFactory = std::function<std::unique_ptr<Constraint>()>;

}  // namespace rung
