// The time, for the choices that follow measured speed. None of them changes an answer.
#pragma once

#include <ctime>
#include <functional>

namespace rung {

/// Seconds since some fixed moment. Tests bring their own, to make those choices repeatable.
using Clock = std::function<double()>;

inline double steady_seconds() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

}  // namespace rung
