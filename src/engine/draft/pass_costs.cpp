#include "engine/draft/pass_costs.h"

#include <algorithm>
#include <cmath>

namespace rung {
namespace {

constexpr int kLevel = 0;
constexpr std::int64_t kRecentPasses = 128;

// Variances, of logarithms.
constexpr double kTimingNoise = 0.1 * 0.1;
constexpr double kLevelDrift = 0.03 * 0.03;
constexpr double kLevelJump = 0.5 * 0.5;
constexpr double kUnknownLevel = 100;
constexpr double kShapeOfOneSize = 0.1 * 0.1;
constexpr double kShapePerDoubling = 0.4 * 0.4;

/// What is left of a learnt shape after each pass.
constexpr double kShapeFading = 0.9995;

/// In standard deviations. It limits the harm of a pass that something else delayed.
constexpr double kLargestSurprise = 2;

}  // namespace

PassCosts::PassCosts(double slope) : slope_(slope), first_covariance_(kMaxDecodeRows + 1) {
  // One row is the unit, so its shape stays zero. From there the shape is a random walk.
  for (int row = 2; row <= kMaxDecodeRows; ++row) {
    for (int column = 2; column <= kMaxDecodeRows; ++column) {
      first_covariance_[row][column] = kShapePerDoubling * std::log2(std::min(row, column));
    }
    first_covariance_[row][row] += kShapeOfOneSize;
  }
  covariance_ = first_covariance_;
  covariance_[kLevel][kLevel] = kUnknownLevel;
  fill_seconds();
}

bool PassCosts::knows(int rows) const {
  return last_pass_[rows] > 0 && passes_ - last_pass_[rows] < kRecentPasses;
}

void PassCosts::interrupt() {
  covariance_[kLevel][kLevel] = std::max(covariance_[kLevel][kLevel], kLevelJump);
}

void PassCosts::record(int rows, double seconds) {
  constexpr double kShortestPass = 1e-9;
  last_pass_[rows] = ++passes_;
  Vector with_timing;  // each term's covariance with level + shape[rows]
  for (int term = 0; term <= kMaxDecodeRows; ++term) {
    with_timing[term] = covariance_[term][kLevel] + covariance_[term][rows];
  }
  const double variance = with_timing[kLevel] + with_timing[rows] + kTimingNoise;
  const double largest = kLargestSurprise * std::sqrt(variance);
  const double surprise =
      std::clamp(std::log(std::max(seconds, kShortestPass) / seconds_[rows]), -largest, largest);
  for (int term = 0; term <= kMaxDecodeRows; ++term) {
    const double gain = with_timing[term] / variance;
    mean_[term] += gain * surprise;
    for (int other = 0; other <= kMaxDecodeRows; ++other) {
      covariance_[term][other] -= gain * with_timing[other];
    }
  }
  let_time_pass();
  fill_seconds();
}

void PassCosts::let_time_pass() {
  covariance_[kLevel][kLevel] += kLevelDrift;
  for (int row = 1; row <= kMaxDecodeRows; ++row) {
    mean_[row] *= kShapeFading;
    covariance_[row][kLevel] *= kShapeFading;
    covariance_[kLevel][row] = covariance_[row][kLevel];
    for (int column = 1; column <= kMaxDecodeRows; ++column) {
      covariance_[row][column] += (1 - kShapeFading * kShapeFading) *
                                  (first_covariance_[row][column] - covariance_[row][column]);
    }
  }
}

void PassCosts::fill_seconds() {
  for (int rows = 1; rows <= kMaxDecodeRows; ++rows) {
    seconds_[rows] = std::exp(mean_[kLevel] + mean_[rows]) * (1 + slope_ * (rows - 1));
  }
}

}  // namespace rung
