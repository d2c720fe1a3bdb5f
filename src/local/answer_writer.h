// Turns the engine's tokens for one request into a backend's events.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chat/backend.h"
#include "engine/job.h"
#include "local/answer_reader.h"
#include "local/call_parser.h"
#include "local/text_stream.h"
#include "text/tokenizer.h"

namespace rung {

struct AnswerOptions {
  int choices = 1;
  int prompt_tokens = 0;
  std::vector<std::string> stops;
  /// A space that opens the first token is the tokenizer's prefix, and not the model's text.
  bool drops_leading_space = false;
  std::shared_ptr<const AnswerLayout> layout = std::make_shared<AnswerLayout>();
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
  /// Logprobs travel with their token's text. So those of a stop string are never sent, nor are
  /// those of reasoning and calls.
  struct HeldLogprobs {
    std::size_t offset = 0;
    ChosenToken token;
  };

  struct ChoiceState {
    AnswerReader reader;
    TextStream text;
    TextStream reasoning;
    TextStream arguments;
    std::optional<CallParser> parser;
    int calls = 0;
    std::vector<HeldLogprobs> unread_logprobs;  // by offset in the reader's input
    std::vector<HeldLogprobs> held_logprobs;    // by offset in the text
    bool has_tokens = false;
  };

  std::vector<AnswerPiece> read_token(ChoiceState& choice, const SampledToken& sampled) const;
  void write(int choice, const AnswerPiece& piece, std::string& text);
  static void hold_logprobs(ChoiceState& state, const AnswerPiece& piece);
  void write_calls(int choice, std::string_view bytes);
  void finish(int choice, std::string text, bool ends_turn);
  void send_text(int choice, std::string text, bool with_all_logprobs);
  void send_reasoning(int choice, std::string text);
  void send_arguments(int choice, std::string arguments);

  const Tokenizer& tokenizer_;
  AnswerOptions options_;
  EventSink sink_;
  std::vector<ChoiceState> choices_;
  int completion_tokens_ = 0;
  int reasoning_tokens_ = 0;
};

}  // namespace rung
