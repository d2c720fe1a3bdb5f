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
  /// Every layer whose index is a multiple of this sees all positions, and has no rope. Zero: none.
  int global_layer_period = 0;
  double score_scale = 0;  // zero: 1 / sqrt(head_size)
  bool norm_queries_and_keys = false;
  bool requires_biases = false;  // on queries, keys and values

  bool is_global(int layer) const {
    return global_layer_period > 0 && layer % global_layer_period == 0;
  }
};

/// The function on the gate of a feed-forward block.
enum class Activation { kSilu, kRelu };

/// How a router's scores become weights.
enum class RouterGating { kSoftmax, kSigmoid };

struct MixtureSpec {
  int experts = 0;  // in each layer; zero for a dense model
  int used = 0;     // by each token
  int expert_width = 0;
  Activation activation = Activation::kSilu;
  RouterGating gating = RouterGating::kSoftmax;
  /// The chosen experts' weights are scaled to add up to one.
  bool normalises_weights = true;
  /// The router reads the layer's input as it is, in place of the normed input of the experts.
  bool routes_before_attention = false;
  /// The shared expert's output is scaled by a sigmoid of its own.
  bool gates_shared_expert = false;
};

struct ModelSpec {
  std::string family;
  int layers = 0;
  int width = 0;
  /// In a mixture, that of the shared expert, or zero.
  int feed_forward_width = 0;
  int vocabulary_size = 0;  // from the embedding tensor, so zero until the weights are read
  int trained_context = 0;
  float norm_epsilon = 0;
  float embedding_scale = 1;
  float residual_scale = 1;  // on what each block adds to the hidden state
  float logit_scale = 1;
  AttentionSpec attention;
  RopeSpec rope;
  MixtureSpec mixture;
};

/// Throws kUnsupported for an unknown family, naming the known ones, and kBadFile for sizes that
/// are absurd or disagree.
ModelSpec describe_model(const Metadata& metadata);

}  // namespace rung
