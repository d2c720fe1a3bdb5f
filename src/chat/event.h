// The one event type that every backend answers with. An unstreamed answer is these, joined.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"

namespace rung {

/// How an answer was made.
struct Receipt {
  std::string tier = "local";
  std::string proof = "none";
  std::string backend;
  std::string reason;
  int cached_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;
  std::map<std::string, int> redacted;
  std::vector<std::string> ignored;
  double cost = 0;
};

struct TokenLogprob {
  std::string bytes;  // raw, so perhaps part of a character
  float logprob = 0;
};

struct ChosenToken {
  TokenLogprob chosen;
  std::vector<TokenLogprob> alternatives;
};

enum class FinishReason { kStop, kLength, kToolCalls };

/// The request passed every check and is queued. A failure before this gets an HTTP status.
struct Accepted {
  std::string tier;
  std::string backend;
};

struct TextDelta {
  int choice = 0;
  /// Whole, valid UTF-8 characters, and never part of a stop string.
  std::string text;
  std::vector<ChosenToken> logprobs;
};

/// Whole, valid UTF-8 characters. All of a choice's reasoning comes before its text.
struct ReasoningDelta {
  int choice = 0;
  std::string text;
};

/// Calls come after the text, one after another, and are numbered from zero in each choice.
struct ToolCallStarted {
  int choice = 0;
  int index = 0;
  std::string id;
  std::string name;
};

/// More of the arguments of the call that started last, in whole characters.
struct ToolCallDelta {
  int choice = 0;
  int index = 0;
  std::string arguments;
};

struct ChoiceFinished {
  int choice = 0;
  FinishReason reason = FinishReason::kStop;
  /// The caller's stop string that ended it. Empty if none did.
  std::string stop_string;
};

struct Completed {
  int prompt_tokens = 0;
  int completion_tokens = 0;
  Receipt receipt;
  /// Those of the completion tokens that went into reasoning.
  int reasoning_tokens = 0;
};

struct Failed {
  Error error;
};

/// Every request ends with exactly one Completed or Failed, a cancelled one too.
using Event = std::variant<Accepted, ReasoningDelta, TextDelta, ToolCallStarted, ToolCallDelta,
                           ChoiceFinished, Completed, Failed>;

}  // namespace rung
