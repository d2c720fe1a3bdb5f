// Reads messages from a terminal, with editing and a history that outlasts the process.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "cli/chat_history.h"

struct editline;
struct history;

namespace rung {

class LineEditor {
 public:
  explicit LineEditor(std::filesystem::path history_path);

  /// One line, or several if they were pasted together. Nothing at the end of input. If the caller
  /// handles SIGINT, Ctrl-C drops what was typed and gives an empty line.
  std::optional<std::string> read();

  void remember(const std::string& line);

 private:
  ChatHistory saved_history_;
  std::unique_ptr<struct history, void (*)(struct history*)> history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
  bool marks_pastes_ = false;
};

}  // namespace rung
