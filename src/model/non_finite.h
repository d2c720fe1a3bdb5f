// Notices NaN and infinity, and finds the weights that they came from.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "model/decoder_weights.h"

namespace rung {

class ExpertStore;

bool all_finite(std::span<const float> values);

/// A stage is a layer's index, or one of these.
inline constexpr int kEmbeddingStage = -1;
inline constexpr int kHeadStage = -2;

class FiniteCheck {
 public:
  /// `source` names the model's file. `experts` is null for a dense model.
  FiniteCheck(const DecoderWeights& weights, ExpertStore* experts, std::string source)
      : weights_(weights), experts_(experts), source_(std::move(source)) {}

  /// Throws kNumeric unless all of a stage's `output` is finite. The message names the tensor and
  /// rows at fault, if that stage's weights have any.
  void require(std::span<const float> output, int stage);

 private:
  std::string find_cause(int stage) const;
  std::optional<std::string> find_damaged_expert(int layer) const;

  const DecoderWeights& weights_;
  ExpertStore* experts_;
  std::string source_;
  std::map<int, std::string> causes_;  // a search reads every weight of a stage, so it is done once
};

}  // namespace rung
