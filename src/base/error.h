// The one error type that bad input throws, and the check for broken invariants.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/core.h>

namespace rung {

/// `api` turns a kind into an HTTP status, and `cli` turns it into an exit code.
enum class ErrorKind {
  kUsage,           // the command line is wrong
  kInvalidRequest,  // the caller's own mistake, which a retry cannot mend
  kContextLength,   // the prompt does not fit the model's window
  kNotFound,        // no such model, file or route
  kTooLarge,        // past a stated size limit
  kBusy,            // the queue is full, or the server is stopping
  kBadFile,         // a damaged or inconsistent model or config
  kUnsupported,     // valid, but not something that rung implements
  kOutOfMemory,
  kIo,
  kNetwork,
  kNumeric,  // the model computed NaN or infinity
  kCancelled,
};

/// Its message names the cause and, where there is one, the fix.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, std::string parameter = {})
      : std::runtime_error(message), kind_(kind), parameter_(std::move(parameter)) {}

  ErrorKind kind() const { return kind_; }

  /// The request field at fault, or empty.
  const std::string& parameter() const { return parameter_; }

 private:
  ErrorKind kind_;
  std::string parameter_;
};

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

[[noreturn]] void abort_on_broken_invariant(const char* condition, const char* file, int line);

}  // namespace rung

/// Aborts, in every build. Only for what no input can cause.
#define RUNG_CHECK(condition) \
  ((condition) ? void() : ::rung::abort_on_broken_invariant(#condition, __FILE__, __LINE__))
