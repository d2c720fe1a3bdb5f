#include "quant/grid_search.h"

#include <cmath>

namespace rung {
namespace {

// Each search starts from grids that span the group with a few more or fewer steps than there are,
// since clipping an extreme or leaving a level unused often fits the other weights better.
constexpr auto kExtraSteps = std::to_array<float>(
    {0, -0.2F, 0.2F, -0.4F, 0.4F, -0.6F, 0.6F, -0.8F, 0.8F, -1.0F, 1.0F, -1.3F, -1.6F, -2.0F});

}  // namespace

WeightGroup::WeightGroup(std::span<const float> values) : values_(values), highest_(values[0]) {
  float squares = 0;
  for (const float value : values) {
    squares += value * value;
    lowest_ = std::min(lowest_, value);
    highest_ = std::max(highest_, value);
  }
  const float typical_size = std::sqrt(squares / values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    importance_[i] = typical_size + std::abs(values[i]);
  }
}

float WeightGroup::error_on(const Grid& grid) const {
#pragma clang fp reassociate(on)  // lets the sum use vector registers
  const float inverse_step = grid.inverse_step();
  float error = 0;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const float distance = values_[i] - grid.origin;
    const float miss =
        grid.step * nearest_level(distance * inverse_step, grid.top_level) - distance;
    error += importance_[i] * miss * miss;
  }
  return error;
}

WeightGroup::LevelSums WeightGroup::sum_levels(const Grid& grid, int zero_level) const {
#pragma clang fp reassociate(on)
  const float inverse_step = grid.inverse_step();
  LevelSums sums;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const float position = (values_[i] - grid.origin) * inverse_step;
    const auto level = static_cast<float>(nearest_level(position, grid.top_level) - zero_level);
    const float weighted_level = importance_[i] * level;
    sums.levels += weighted_level;
    sums.squared_levels += weighted_level * level;
    sums.levels_by_values += weighted_level * values_[i];
  }
  return sums;
}

// With each weight's level fixed, the best step and origin are a weighted linear regression of
// values on levels. The fit with the least error is the one that explains most of the values.
Grid WeightGroup::fit_with_free_origin(int top_level) const {
  double total = 0;
  double weighted_values = 0;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    total += importance_[i];
    weighted_values += importance_[i] * values_[i];
  }
  const float range = highest_ - lowest_;
  Grid best = {.step = range / top_level, .origin = lowest_, .top_level = top_level};
  double most_explained = 0;
  const auto try_from = [&](const Grid& start) {
    const LevelSums sums = sum_levels(start, 0);
    const double spread = total * sums.squared_levels - double{sums.levels} * sums.levels;
    if (spread <= 1e-3 * total * total) {
      return;  // one level holds everything, so no slope is defined
    }
    double step = (total * sums.levels_by_values - sums.levels * weighted_values) / spread;
    double origin = (weighted_values - step * sums.levels) / total;
    if (origin > 0) {
      origin = 0;
      step = sums.levels_by_values / sums.squared_levels;
    }
    const double explained = step * sums.levels_by_values + origin * weighted_values;
    if (explained > most_explained) {
      most_explained = explained;
      best.step = static_cast<float>(step);
      best.origin = static_cast<float>(origin);
    }
  };
  for (const float extra_steps : kExtraSteps) {
    const float step = range / (top_level + extra_steps);
    try_from({.step = step, .origin = lowest_, .top_level = top_level});
    try_from({.step = step, .origin = highest_ - step * top_level, .top_level = top_level});
  }
  try_from(best);
  return best;
}

float WeightGroup::fit_around_zero(int zero_level) const {
  // There is one more level below zero than above it, so the largest weight goes on that side.
  const float extreme = -lowest_ > highest_ ? lowest_ : highest_;
  float best_step = -extreme / zero_level;
  float most_explained = 0;
  for (const float extra_steps : kExtraSteps) {
    const float start = -extreme / (zero_level + extra_steps);
    const LevelSums sums =
        sum_levels({.step = start, .origin = -start * zero_level, .top_level = 2 * zero_level - 1},
                   zero_level);
    const float step = sums.squared_levels > 0 ? sums.levels_by_values / sums.squared_levels : 0;
    if (step * sums.levels_by_values > most_explained) {
      most_explained = step * sums.levels_by_values;
      best_step = step;
    }
  }
  return best_step;
}

}  // namespace rung
