#include "cli/conversation.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "base/utf8.h"

namespace rung {
namespace {

/// A signal handler cannot wake a condition variable, so its flag is looked at this often.
constexpr std::chrono::milliseconds kInterruptInterval(20);

/// Carries events from the engine's thread, which must not wait for a slow terminal or pipe.
class EventQueue {
 public:
  void push(Event event) {
    const std::lock_guard lock(mutex_);
    events_.push_back(std::move(event));
    has_events_.notify_one();
  }

  std::vector<Event> take(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    has_events_.wait_for(lock, patience, [this] { return !events_.empty(); });
    return std::exchange(events_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_events_;
  std::vector<Event> events_;
};

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_on_file("write to", "standard output", errno);
  }
}

/// Reasoning goes to standard error, so that a pipe gets only the answer. A terminal shows it dim.
class ReasoningPrinter {
 public:
  void print(const std::string& text) {
    std::fputs(is_dim_ ? fmt::format("\x1b[2m{}\x1b[22m", text).c_str() : text.c_str(), stderr);
    is_open_ = true;
  }

  void end() {
    if (std::exchange(is_open_, false)) {
      std::fputs("\n\n", stderr);
    }
  }

 private:
  bool is_dim_ = isatty(STDERR_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  bool is_open_ = false;
};

void show(const Event& event, ReasoningPrinter& reasoning) {
  if (const auto* thought = std::get_if<ReasoningDelta>(&event)) {
    reasoning.print(thought->text);
    return;
  }
  reasoning.end();
  if (const auto* delta = std::get_if<TextDelta>(&event)) {
    print(delta->text);
  }
}

Reasoning reasoning_of(const ConversationFlags& flags) {
  Reasoning reasoning = {.budget = flags.reasoning_budget};
  if (flags.reasoning != "auto") {
    reasoning.is_on = flags.reasoning == "on";
  }
  if (flags.reasoning == "on") {
    reasoning.parameters.emplace_back("--reasoning");
  }
  if (flags.reasoning_budget > 0) {
    reasoning.parameters.emplace_back("--reasoning-budget");
  }
  return reasoning;
}

Answer wait_for_answer(Backend& backend, Request request, bool is_streamed,
                       const std::atomic<bool>* interrupt) {
  // Shared, because the backend still holds the sink if printing throws.
  const auto queue = std::make_shared<EventQueue>();
  std::stop_source stop;
  backend.generate(
      std::move(request), [queue](Event event) { queue->push(std::move(event)); },
      stop.get_token());

  Answer answer = {.choices = {Choice()}};
  ReasoningPrinter reasoning;
  for (bool has_ended = false; !has_ended;) {
    for (const Event& event : queue->take(kInterruptInterval)) {
      join_event(answer, event);
      has_ended = is_last_event(event);
      if (is_streamed) {
        show(event, reasoning);
      }
    }
    if (interrupt != nullptr && *interrupt) {
      stop.request_stop();
    }
  }
  const std::string& text = answer.choices.front().text;
  if (is_streamed &&
      (text.empty() ? !answer.error || stop.stop_requested() : text.back() != '\n')) {
    print("\n");
  }
  return answer;
}

}  // namespace

void add_conversation_flags(Command& command, ConversationFlags& flags) {
  constexpr int kMaxInteger = std::numeric_limits<int>::max();
  add_model_flags(command, flags.model);
  add_prefix_cache_flags(command, flags.model);
  command.text("--system", flags.system, "A system message (default: the model's own, if any)");
  command.number("--temperature", flags.temperature, {0, 2},
                 "0 always takes the likeliest token (default: the model's own, or 0.7)");
  command.integer("--max-tokens", flags.max_tokens, {1, kMaxInteger},
                  "The longest answer (default: until the window is full)");
  command.integer("--seed", flags.seed, {0, kMaxInteger},
                  "The same seed gives the same answer (default: random)");
  command.choice("--reasoning", flags.reasoning, {"auto", "on", "off"},
                 "Whether a model that can reason does so before it answers");
  command.integer("--reasoning-budget", flags.reasoning_budget, {0, kMaxInteger},
                  "The most tokens of reasoning (default: no limit)");
}

std::string clean_text(std::string_view text, std::string_view source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail(ErrorKind::kInvalidRequest, "{} is UTF-16. Save it as UTF-8, or convert it with iconv.",
         source);
  }
  if (const std::size_t offset = std::min(find_invalid_utf8(text), text.find('\0'));
      offset != std::string_view::npos) {
    fail(ErrorKind::kInvalidRequest,
         "{} is not UTF-8 text, at byte {}. Save it as UTF-8, or convert it with iconv.", source,
         format_count(offset));
  }
  if (text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
  }
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);

  std::string cleaned;
  cleaned.reserve(text.size());
  for (const char byte : text) {
    if (byte == '\n' && cleaned.ends_with('\r')) {
      cleaned.pop_back();
    }
    cleaned += byte;
  }
  return cleaned;
}

Conversation::Conversation(const ConversationFlags& flags)
    : flags_(flags),
      system_(clean_text(flags.system, "--system")),
      pool_(flags.model.threads),
      budget_(flags.model.memory_bytes),
      backend_({.model = flags.model.model_or_default(),
                .context = flags.model.context,
                .quantise_kv = flags.model.quantise_kv(),
                .drafter = flags.model.drafter,
                .prefix_cache = flags.model.prefix_cache_over()},
               pool_, budget_) {
  clear();
}

void Conversation::clear() {
  messages_.clear();
  if (!system_.empty()) {
    messages_.push_back({.role = Role::kSystem, .content = system_});
  }
}

Answer Conversation::reply_to(std::string text, bool is_streamed,
                              const std::atomic<bool>* interrupt) {
  std::vector<Message> messages = messages_;
  messages.push_back({.role = Role::kUser, .content = std::move(text)});
  Answer answer =
      wait_for_answer(backend_,
                      {.prompt = messages,
                       .sampling = {.temperature = flags_.temperature, .seed = flags_.seed},
                       .max_tokens = flags_.max_tokens,
                       .reasoning = reasoning_of(flags_)},
                      is_streamed, interrupt);
  if (answer.error && answer.error->kind() != ErrorKind::kCancelled) {
    throw Error(*answer.error);
  }

  if (!answer.error) {
    log_debug("{} prompt tokens, {} of them cached, and {} generated", answer.totals.prompt_tokens,
              answer.totals.receipt.cached_tokens, answer.totals.completion_tokens);
    warn_if_cut(answer);
    for (const std::string& flag : answer.totals.receipt.ignored) {
      log_warning("{} has no effect, because the model does not reason here", flag);
    }
  }
  // A question that was interrupted before its first word counts as never asked.
  const Choice& reply = answer.choices.front();
  if (!answer.error || !reply.text.empty()) {
    messages.push_back(
        {.role = Role::kAssistant, .content = reply.text, .reasoning = reply.reasoning});
    messages_ = std::move(messages);
  }
  return answer;
}

void Conversation::warn_if_cut(const Answer& answer) const {
  if (answer.choices.front().reason != FinishReason::kLength) {
    return;
  }
  const int tokens = answer.totals.completion_tokens;
  if (answer.totals.prompt_tokens + tokens >= backend_.context()) {
    log_warning("the answer was cut short, because the window of {} tokens (--ctx) is full",
                backend_.context());
  } else {
    log_warning("the answer was cut short at the limit of --max-tokens {}", tokens);
  }
}

}  // namespace rung
