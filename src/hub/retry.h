// Decides whether, and when, a failed request to the hub is made again.
#pragma once

#include <chrono>
#include <string>

#include "net/http_client.h"

namespace rung {

/// The hub answered that it cannot serve just now.
class HubBusyError : public TransportError {
 public:
  HubBusyError(const std::string& message, std::chrono::seconds wait)
      : TransportError(message, true), wait_(wait) {}

  /// What the hub asked for, or zero.
  std::chrono::seconds wait() const { return wait_; }

 private:
  std::chrono::seconds wait_;
};

/// Each wait is twice the last, or what the hub asked for if that is longer.
class Retries {
 public:
  explicit Retries(int max_tries) : max_tries_(max_tries) {}

  /// Says so and sleeps if another try makes sense. If none does, returns false at once.
  bool wait_after(const TransportError& error);

  /// After progress, so that a long download outlasts any number of breaks.
  void reset() { failures_ = 0; }

 private:
  int max_tries_;
  int failures_ = 0;
  std::string last_message_;
};

}  // namespace rung
