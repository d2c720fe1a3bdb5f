#include "local/answer_writer.h"

#include <algorithm>
#include <utility>

namespace rung {
namespace {

ChosenToken spell_out(const Tokenizer& tokenizer, Token token, const Logprobs& logprobs) {
  ChosenToken spelled = {.chosen = {std::string(tokenizer.bytes_of(token)), logprobs.chosen}};
  for (const ScoredToken& alternative : logprobs.alternatives) {
    spelled.alternatives.push_back(
        {std::string(tokenizer.bytes_of(alternative.token)), alternative.logprob});
  }
  return spelled;
}

}  // namespace

AnswerWriter::AnswerWriter(const Tokenizer& tokenizer, AnswerOptions options, EventSink sink)
    : tokenizer_(tokenizer),
      options_(std::move(options)),
      sink_(std::move(sink)),
      choices_(options_.choices, ChoiceState{.text = TextStream(options_.stops)}) {}

void AnswerWriter::on_queued() {
  sink_(Accepted{.tier = options_.receipt.tier, .backend = options_.receipt.backend});
}

bool AnswerWriter::on_token(const SampledToken& sampled) {
  ++completion_tokens_;
  ChoiceState& choice = choices_[sampled.choice];
  const std::vector<Token>& end_tokens = tokenizer_.end_tokens();
  const bool ends_turn = std::ranges::find(end_tokens, sampled.token) != end_tokens.end();
  std::string text = ends_turn ? "" : push_token(choice, sampled);
  if (!ends_turn && !sampled.is_last && !choice.text.has_stopped()) {
    send(sampled.choice, std::move(text), false);
    return true;
  }

  text += choice.text.finish();
  const bool has_stopped = choice.text.has_stopped();
  send(sampled.choice, std::move(text), !has_stopped);
  sink_(ChoiceFinished{
      .choice = sampled.choice,
      .reason = ends_turn || has_stopped ? FinishReason::kStop : FinishReason::kLength});
  return false;
}

std::string AnswerWriter::push_token(ChoiceState& choice, const SampledToken& sampled) const {
  if (sampled.logprobs != nullptr) {
    choice.held_logprobs.push_back(
        {.text_offset = choice.text.decoded_bytes(),
         .token = spell_out(tokenizer_, sampled.token, *sampled.logprobs)});
  }
  std::string_view bytes = tokenizer_.bytes_of(sampled.token);
  if (!choice.has_tokens && options_.drops_leading_space && bytes.starts_with(' ')) {
    bytes.remove_prefix(1);
  }
  choice.has_tokens = true;
  return choice.text.push(bytes);
}

void AnswerWriter::send(int choice, std::string text, bool with_all_logprobs) {
  ChoiceState& state = choices_[choice];
  TextDelta delta = {.choice = choice, .text = std::move(text)};
  auto held = state.held_logprobs.begin();
  for (; held != state.held_logprobs.end() &&
         (with_all_logprobs || held->text_offset < state.text.sent_bytes());
       ++held) {
    delta.logprobs.push_back(std::move(held->token));
  }
  state.held_logprobs.erase(state.held_logprobs.begin(), held);
  if (!delta.text.empty() || !delta.logprobs.empty()) {
    sink_(std::move(delta));
  }
}

void AnswerWriter::on_completed(const JobSavings& savings) {
  options_.receipt.cached_tokens = savings.cached_tokens;
  options_.receipt.drafted_tokens = savings.drafted_tokens;
  options_.receipt.accepted_tokens = savings.accepted_tokens;
  sink_(Completed{.prompt_tokens = options_.prompt_tokens,
                  .completion_tokens = completion_tokens_,
                  .receipt = options_.receipt});
}

void AnswerWriter::on_failed(const Error& error) {
  sink_(Failed{error});
}

void AnswerWriter::answer_with_nothing() {
  on_queued();
  for (int choice = 0; choice < options_.choices; ++choice) {
    sink_(ChoiceFinished{.choice = choice, .reason = FinishReason::kLength});
  }
  on_completed({});
}

}  // namespace rung
