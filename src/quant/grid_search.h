// Finds the evenly spaced levels that represent a small group of weights best.
#pragma once

#include <algorithm>
#include <array>
#include <span>

namespace rung {

/// The values `step * level + origin`, for each level from 0 to `top_level`.
struct Grid {
  float step = 0;
  float origin = 0;
  int top_level = 0;

  float inverse_step() const { return step != 0 ? 1 / step : 0; }
};

/// Rounds `position` to a level. The order of the comparisons sends NaN to level 0.
inline int nearest_level(float position, int top_level) {
  return static_cast<int>(std::min(static_cast<float>(top_level), std::max(0.0F, position + 0.5F)));
}

/// Up to 32 weights that share a grid. An error in a large weight costs a model more than the same
/// error in a small one, so each error is counted by its weight's size.
class WeightGroup {
 public:
  /// `values` must outlive the group.
  explicit WeightGroup(std::span<const float> values);

  /// The weighted sum of squared errors after rounding to `grid`.
  float error_on(const Grid& grid) const;

  /// The best grid found whose origin is not above zero, as Q4_K and Q5_K require.
  Grid fit_with_free_origin(int top_level) const;

  /// The step, of either sign, of the best grid found that has zero at level `zero_level`.
  float fit_around_zero(int zero_level) const;

 private:
  /// Weighted sums over the group, after rounding to a grid.
  struct LevelSums {
    float levels = 0;
    float squared_levels = 0;
    float levels_by_values = 0;
  };

  LevelSums sum_levels(const Grid& grid, int zero_level) const;

  std::span<const float> values_;
  std::array<float, 32> importance_ = {};
  float lowest_ = 0;   // never above zero
  float highest_ = 0;  // never below `lowest_`
};

}  // namespace rung
