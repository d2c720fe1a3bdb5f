// What `ask` and `chat` share: their flags, their model, and an answer streamed to the terminal.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "chat/answer.h"
#include "cli/command_line.h"
#include "cli/model_flags.h"
#include "local/local_backend.h"

namespace rung {

struct ConversationFlags {
  ModelFlags model;
  std::string system;
  std::optional<float> temperature;
  std::optional<int> max_tokens;
  std::optional<int> seed;
  std::string reasoning = "auto";
  std::optional<int> reasoning_budget;
};

void add_conversation_flags(Command& command, ConversationFlags& flags);

/// Text as it was typed or saved, without a byte-order mark, carriage returns before line feeds or
/// line ends at its end. Throws kInvalidRequest, naming `source`, unless it is UTF-8 text.
std::string clean_text(std::string_view text, std::string_view source);

class Conversation {
 public:
  /// Loads the model.
  explicit Conversation(const ConversationFlags& flags);

  /// Adds the user's turn and the model's. If `is_streamed`, the text goes to standard output as it
  /// comes, and any reasoning to standard error. Setting `*interrupt` ends the answer where it is.
  /// After a failure, which is thrown, the conversation is as it was.
  Answer reply_to(std::string text, bool is_streamed, const std::atomic<bool>* interrupt = nullptr);

  /// Forgets everything but the system message.
  void clear();

 private:
  void warn_if_cut(const Answer& answer) const;

  ConversationFlags flags_;
  std::string system_;
  ThreadPool pool_;
  ProcessBudget budget_;
  LocalBackend backend_;
  std::vector<Message> messages_;
};

}  // namespace rung
