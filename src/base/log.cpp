#include "base/log.h"

#include <cstdlib>
#include <memory>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace rung {
namespace {

spdlog::logger make_logger() {
  spdlog::logger made("rung", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  made.set_pattern("%v");
  const char* wanted = std::getenv("RUNG_LOG");
  if (wanted != nullptr) {
    const spdlog::level::level_enum level = spdlog::level::from_str(wanted);
    // spdlog reads every unknown name as "off", and a typo must not hide warnings.
    if (level != spdlog::level::off || std::string_view(wanted) == "off") {
      made.set_level(level);
    } else {
      made.warn("warning: RUNG_LOG={} is not one of debug, info, warn, error or off", wanted);
    }
  }
  return made;
}

spdlog::logger& logger() {
  static spdlog::logger instance = make_logger();
  return instance;
}

}  // namespace

void write_log(LogLevel level, std::string_view message) {
  switch (level) {
    case LogLevel::kDebug:
      logger().debug("debug: {}", message);
      break;
    case LogLevel::kInfo:
      logger().info("{}", message);
      break;
    case LogLevel::kWarning:
      logger().warn("warning: {}", message);
      break;
    case LogLevel::kError:
      logger().error("error: {}", message);
      break;
  }
}

void log_with_timestamps() {
  logger().set_pattern("%Y-%m-%d %H:%M:%S %v");
}

}  // namespace rung
