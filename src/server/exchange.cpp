#include "server/exchange.h"

#include "base/log.h"
#include "server/responses.h"

namespace rung {
namespace {

void add_totals(Completed& totals, const Completed& earlier) {
  totals.prompt_tokens += earlier.prompt_tokens;
  totals.completion_tokens += earlier.completion_tokens;
  totals.receipt.cached_tokens += earlier.receipt.cached_tokens;
  totals.receipt.drafted_tokens += earlier.receipt.drafted_tokens;
  totals.receipt.accepted_tokens += earlier.receipt.accepted_tokens;
  totals.receipt.cost += earlier.receipt.cost;
}

/// Never the prompt, nor the message of a caller's mistake, which may quote it.
void log_outcome(const Event& event) {
  if (const auto* completed = std::get_if<Completed>(&event)) {
    log_debug("{} answered: {} tokens in, {} out", completed->receipt.backend,
              completed->prompt_tokens, completed->completion_tokens);
  } else if (const auto* failed = std::get_if<Failed>(&event)) {
    const WireError error = to_wire_error(failed->error);
    if (error.status >= 500 && failed->error.kind() != ErrorKind::kCancelled) {
      log_error("{}", error.message);
    } else {
      log_debug("a request ended with {}", error.code);
    }
  }
}

/// Events come one at a time, and a prompt starts only after the last has ended, so it needs no
/// lock.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(Call call, Backend& backend, std::shared_ptr<HttpReply> reply,
           std::shared_ptr<WorkQueue> workers)
      : call_(std::move(call)),
        backend_(backend),
        reply_(std::move(reply)),
        workers_(std::move(workers)) {}

  void start_prompt() {
    guard([this] {
      Prompt prompt = std::move(prompt_index_ == 0 ? call_.request.prompt
                                                   : call_.further_prompts[prompt_index_ - 1]);
      Request request = call_.request;
      request.prompt = std::move(prompt);
      const auto sink = [self = shared_from_this()](Event event) {
        self->guard([&] { self->merge(event); });
      };
      backend_.generate(std::move(request), sink, reply_->stop_token());
    });
  }

 private:
  /// Neither a sink nor a job may throw. Cutting the connection also cancels the work.
  void guard(const auto& action) {
    try {
      action();
    } catch (const std::exception& error) {
      log_error("cannot finish an answer: {}", error.what());
      reply_->abort();
    }
  }

  /// Makes the events of several prompts read as those of one request.
  void merge(Event& event) {
    const int first_choice = static_cast<int>(prompt_index_) * call_.request.choices;
    if (auto* delta = std::get_if<TextDelta>(&event)) {
      delta->choice += first_choice;
    } else if (auto* finished = std::get_if<ChoiceFinished>(&event)) {
      finished->choice += first_choice;
    } else if (const auto* accepted = std::get_if<Accepted>(&event)) {
      if (is_accepted_) {
        return;
      }
      is_accepted_ = true;
      if (call_.is_streamed) {
        reply_->begin_stream(stream_headers(*accepted), call_.encoder->keep_alive());
      }
    } else if (auto* completed = std::get_if<Completed>(&event)) {
      add_totals(*completed, answer_.totals);
      if (prompt_index_ < call_.further_prompts.size()) {
        answer_.totals = *completed;
        ++prompt_index_;
        workers_->post([self = shared_from_this()] { self->start_prompt(); });
        return;
      }
    }
    log_outcome(event);
    if (call_.is_streamed && is_accepted_) {
      stream(event);
    } else {
      gather(event);
    }
  }

  void stream(const Event& event) {
    reply_->write(call_.encoder->encode_event(event));
    if (is_last_event(event)) {
      reply_->end_stream();
    }
  }

  void gather(const Event& event) {
    join_event(answer_, event);
    if (answer_.error) {
      const WireError error = to_wire_error(*answer_.error);
      reply_->send(error_response(error, call_.encoder->encode_error(error)));
    } else if (is_last_event(event)) {
      const Receipt& receipt = answer_.totals.receipt;
      reply_->send(json_response(call_.encoder->encode_answer(answer_),
                                 receipt_headers({receipt.tier, receipt.backend})));
    }
  }

  Call call_;
  Backend& backend_;
  std::shared_ptr<HttpReply> reply_;
  std::shared_ptr<WorkQueue> workers_;
  std::size_t prompt_index_ = 0;
  bool is_accepted_ = false;
  Answer answer_;
};

}  // namespace

void start_exchange(Call call, Backend& backend, std::shared_ptr<HttpReply> reply,
                    std::shared_ptr<WorkQueue> workers) {
  std::make_shared<Exchange>(std::move(call), backend, std::move(reply), std::move(workers))
      ->start_prompt();
}

}  // namespace rung
