// What was typed in earlier chats, kept in one file that only its owner can read.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace rung {

/// If the file cannot be read or written, there is one warning and it is left alone.
class ChatHistory {
 public:
  static constexpr int kMaxLines = 1000;

  explicit ChatHistory(std::filesystem::path path) : path_(std::move(path)) {}

  /// Oldest first.
  std::vector<std::string> read();

  /// Keeps what other chats have added since it was last read.
  void append(const std::string& line);

 private:
  void give_up(const std::string& reason);

  std::filesystem::path path_;
  bool has_failed_ = false;
};

}  // namespace rung
