// The weights of a decoder, by the part that each plays.
#pragma once

#include <deque>
#include <vector>

#include "base/memory.h"
#include "model/matrix.h"
#include "model/spec.h"
#include "model/weight_loader.h"

namespace rung {

struct LayerWeights {
  std::vector<float> attention_norm;     // [width]
  Matrix query;                          // [heads * head_size, width]
  Matrix key;                            // [kv_heads * head_size, width]
  Matrix value;                          // [kv_heads * head_size, width]
  std::vector<float> query_norm;         // [head_size], or empty
  std::vector<float> key_norm;           // [head_size], or empty
  Matrix attention_output;               // [width, heads * head_size]
  std::vector<float> feed_forward_norm;  // [width]
  Matrix gate;                           // [feed_forward_width, width]
  Matrix up;                             // [feed_forward_width, width]
  Matrix down;                           // [width, feed_forward_width]
};

struct DecoderWeights {
  DecoderWeights(WeightLoader loader, const ModelSpec& spec, ThreadPool& pool,
                 MemoryBudget& budget);

  Matrix embedding;  // [vocabulary, width]
  std::deque<LayerWeights> layers;
  std::vector<float> output_norm;    // [width]
  Matrix head;                       // [vocabulary, width]; may share the embedding's memory
  std::vector<float> rope_divisors;  // [rope dimensions / 2], or empty
  Buffer memory;
};

}  // namespace rung
