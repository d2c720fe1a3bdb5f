#include "hub/retry.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/log.h"

namespace rung {

bool Retries::wait_after(const TransportError& error) {
  constexpr std::chrono::milliseconds kFirstWait(250);
  // The hub counts requests in windows of five minutes.
  constexpr std::chrono::seconds kLongestWait(300);

  std::chrono::milliseconds wait = kFirstWait * (1 << failures_);
  if (const auto* busy = dynamic_cast<const HubBusyError*>(&error)) {
    wait = std::max<std::chrono::milliseconds>(wait, busy->wait());
  }
  if (!error.is_transient() || ++failures_ >= max_tries_ || wait > kLongestWait) {
    return false;
  }
  // A failure that repeats within moments is told once.
  if (std::exchange(last_message_, error.what()) != error.what() ||
      wait > std::chrono::seconds(1)) {
    log_info("Trying again in {:g} s: {}", std::chrono::duration<double>(wait).count(),
             error.what());
  }
  std::this_thread::sleep_for(wait);
  return true;
}

}  // namespace rung
