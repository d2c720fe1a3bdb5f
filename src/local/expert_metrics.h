// What a model's experts cost, as metrics.
#pragma once

#include <vector>

#include "base/metrics.h"
#include "model/model.h"

namespace rung {

/// None for a dense model.
std::vector<Metric> expert_metrics(const Model& model);

}  // namespace rung
