// Log lines on standard error. `RUNG_LOG` (debug, info, warn, error, off) sets the level.
#pragma once

#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace rung {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

void write_log(LogLevel level, std::string_view message);

/// For a server, whose log is read later. A command's lines are read at once and carry no time.
void log_with_timestamps();

template <typename... Args>
void log_debug(fmt::format_string<Args...> format, Args&&... args) {
  write_log(LogLevel::kDebug, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  write_log(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  write_log(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_error(fmt::format_string<Args...> format, Args&&... args) {
  write_log(LogLevel::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace rung
