// Guesses which experts later layers will choose, and learns how far to trust each kind of guess.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "weights/experts/expert_store.h"

namespace rung {

/// Two signs are combined: an expert's rank when a later router is run early, and how often it
/// has followed the experts of the layer before. Each combination's record gives its chance.
class Forecast {
 public:
  Forecast(const RoutingHistory& history, const ExpertStore& store);

  /// Checks the guesses about a layer against the `experts` that it chose, which ascend.
  void grade(int layer, std::span<const int> experts);

  /// Whether a guess from this many layers before has ever been good enough to act on, or is due
  /// another trial.
  bool is_worth_asking(int distance);

  /// Adds the good guesses for one token to `guesses`, from the `scores` of an early router.
  /// `choices` holds the token's experts in the layer before, and is left with this layer's.
  void guess(int layer, int distance, std::span<const float> scores, std::span<int> choices,
             std::vector<ExpertId>& guesses);

 private:
  static constexpr int kDistances = 8;  // further ones share the last
  static constexpr int kRanks = 8;
  static constexpr int kFollowLevels = 3;

  struct Record {
    float right = 0;
    float tries = 0;
  };

  struct Pending {
    int expert;
    Record* record;
  };

  struct Distance {
    std::array<Record, kRanks * kFollowLevels> records;
    unsigned questions = 0;
  };

  Distance& at_distance(int distance) { return distances_[std::min(distance, kDistances) - 1]; }

  const RoutingHistory& history_;
  const ExpertStore& store_;
  std::array<Distance, kDistances> distances_;
  std::vector<std::vector<Pending>> pending_;  // for each layer
  std::vector<int> best_;
};

}  // namespace rung
