// Reads messages from a terminal, with editing and a history that outlasts the process.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

struct editline;
struct history;

namespace rung {

class LineEditor {
 public:
  /// The history file is readable by its owner only. If it cannot be kept, there is one warning.
  explicit LineEditor(std::filesystem::path history_path);

  /// One line, or several if they were pasted together. Nothing at the end of input. If the caller
  /// handles SIGINT, Ctrl-C drops what was typed and gives an empty line.
  std::optional<std::string> read();

  void remember(const std::string& line);

 private:
  void load_history();
  void save_history();

  std::filesystem::path history_path_;  // empty once it has failed
  std::unique_ptr<struct history, void (*)(struct history*)> history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
  bool marks_pastes_ = false;
};

}  // namespace rung
