#include "model/mixture/governor.h"

namespace rung {
namespace {

constexpr int kPassesPerPeriod = 4;
constexpr int kEvenPeriods = 6;       // at first, the two take turns
constexpr int kPeriodsPerTrial = 12;  // and then the loser gets one in this many
constexpr double kKeptEachPass = 0.95;

}  // namespace

void PredictionGovernor::record_pass(double lost_seconds, double missed_bytes) {
  Tally& tally = tallies_[is_on_ ? 1 : 0];
  tally = {.seconds = tally.seconds * kKeptEachPass + lost_seconds,
           .bytes = tally.bytes * kKeptEachPass + missed_bytes};
  passes_ = passes_ % (1 << 30) + 1;
  if (passes_ % kPassesPerPeriod != 0) {
    return;
  }
  const int period = passes_ / kPassesPerPeriod;
  if (period < kEvenPeriods) {
    is_on_ = !is_on_;
    return;
  }
  const auto& [off, on] = tallies_;
  const bool pays = on.seconds * off.bytes < off.seconds * on.bytes;
  is_on_ = period % kPeriodsPerTrial == 0 ? !pays : pays;
}

}  // namespace rung
