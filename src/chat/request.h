// The one request type behind every wire dialect.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/token.h"

namespace rung {

enum class Role { kSystem, kUser, kAssistant, kTool };

struct Message {
  Role role = Role::kUser;
  std::string content;
};

/// A conversation, raw text that the caller has laid out itself, or token ids.
using Prompt = std::variant<std::vector<Message>, std::string, std::vector<Token>>;

/// What is unset takes the model's own default.
struct Sampling {
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::optional<std::uint64_t> seed;
  std::vector<std::pair<Token, float>> logit_bias;
};

struct Request {
  std::string model;
  Prompt prompt;
  Sampling sampling;
  /// Unset: until the model ends its turn or the window is full.
  std::optional<int> max_tokens;
  std::vector<std::string> stop;
  int choices = 1;
  /// Set to get each token's log probability, with this many of the likeliest alternatives.
  std::optional<int> top_logprobs;
  /// Parameters that were accepted and will not be acted on. They end up in the receipt.
  std::vector<std::string> ignored;
};

}  // namespace rung
