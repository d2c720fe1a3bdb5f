// Turns prediction off where it is measured not to pay, and tries it again now and then.
#pragma once

#include <array>

namespace rung {

/// Passes run in periods, with prediction on or off. A period's cost is the time lost to the disk
/// and to predicting, for each byte that was missing, so hard and easy text compare fairly.
class PredictionGovernor {
 public:
  bool is_on() const { return is_on_; }

  void record_pass(double lost_seconds, double missed_bytes);

 private:
  struct Tally {
    double seconds = 0;
    double bytes = 0;
  };

  bool is_on_ = true;
  int passes_ = 0;
  std::array<Tally, 2> tallies_;  // off, on
};

}  // namespace rung
