// A model family as data: the sizes and switches that the shared blocks read.
#pragma once

#include <string>
#include <vector>

#include "base/metadata.h"

namespace rung {

/// Which two values of a head turn together.
enum class RopeLayout {
  kAdjacentPairs,  // (0, 1), (2, 3), ...
  kSplitHalves,    // (0, n/2), (1, n/2 + 1), ...
};

enum class RopeScaling { kNone, kLinear, kYarn };

struct RopeSpec {
  RopeLayout layout = RopeLayout::kAdjacentPairs;
  int dimensions = 0;  // the first values of each head; the rest do not turn
  double base = 10000;
  RopeScaling scaling = RopeScaling::kNone;
  double factor = 1;
  int original_context = 0;
  double yarn_beta_fast = 32;
  double yarn_beta_slow = 1;
  double magnitude = 1;  // multiplies both sine and cosine
};

struct AttentionSpec {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  /// How many positions a token sees, itself included. Zero: all of them.
  int sliding_window = 0;
  bool norm_queries_and_keys = false;
  bool requires_biases = false;  // on queries, keys and values
};

struct ModelSpec {
  std::string family;
  int layers = 0;
  int width = 0;
  int feed_forward_width = 0;
  int vocabulary_size = 0;  // from the embedding tensor, so zero until the weights are read
  int trained_context = 0;
  float norm_epsilon = 0;
  AttentionSpec attention;
  RopeSpec rope;
};

/// Throws kUnsupported for an unknown family, naming the known ones, and kBadFile for sizes that
/// are absurd or disagree.
ModelSpec describe_model(const Metadata& metadata);

}  // namespace rung
