// Turns the engine's tokens for one request into a backend's events.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "chat/backend.h"
#include "engine/job.h"
#include "local/text_stream.h"
#include "text/tokenizer.h"

namespace rung {

struct AnswerOptions {
  int choices = 1;
  int prompt_tokens = 0;
  std::vector<std::string> stops;
  /// A space that opens the first token is the tokenizer's prefix, and not the model's text.
  bool drops_leading_space = false;
  Receipt receipt;
};

class AnswerWriter : public JobListener {
 public:
  /// `tokenizer` must outlive the writer.
  AnswerWriter(const Tokenizer& tokenizer, AnswerOptions options, EventSink sink);
  AnswerWriter(const AnswerWriter&) = delete;
  AnswerWriter& operator=(const AnswerWriter&) = delete;

  void on_queued() override;
  bool on_token(const SampledToken& sampled) override;
  void on_completed(const JobSavings& savings) override;
  void on_failed(const Error& error) override;

  /// Sends a whole answer of no tokens, for a request that allows none.
  void answer_with_nothing();

 private:
  /// Logprobs travel with their token's text, so those of a stop string are never sent.
  struct HeldLogprobs {
    std::size_t text_offset = 0;
    ChosenToken token;
  };

  struct ChoiceState {
    TextStream text;
    std::vector<HeldLogprobs> held_logprobs;
    bool has_tokens = false;
  };

  std::string push_token(ChoiceState& choice, const SampledToken& sampled) const;
  void send(int choice, std::string text, bool with_all_logprobs);

  const Tokenizer& tokenizer_;
  AnswerOptions options_;
  EventSink sink_;
  std::vector<ChoiceState> choices_;
  int completion_tokens_ = 0;
};

}  // namespace rung
