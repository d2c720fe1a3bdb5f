// Anything that can answer a request. The gateway and inference meet only here.
#pragma once

#include <functional>
#include <stop_token>

#include "chat/event.h"
#include "chat/request.h"

namespace rung {

/// Called from any thread, one event at a time. It must not block or throw.
using EventSink = std::function<void(Event)>;

class Backend {
 public:
  virtual ~Backend() = default;

  /// Checks and tokenizes on the caller's thread, queues the work and returns. It never throws:
  /// every outcome goes to `sink`. `stop` cancels the work, whether queued or running.
  virtual void generate(Request request, EventSink sink, std::stop_token stop) = 0;
};

}  // namespace rung
