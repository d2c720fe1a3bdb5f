// The forward pass that every decoder family shares.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "model/attention.h"
#include "model/batch.h"
#include "model/decoder_weights.h"
#include "model/linear.h"
#include "model/non_finite.h"
#include "model/rope.h"

namespace rung {

/// Holds the working memory, so it runs one batch at a time. Its arguments must outlive it.
class Decoder {
 public:
  Decoder(const ModelSpec& spec, const DecoderWeights& weights, const KvLayout& layout,
          Compute& compute, std::string source);

  BatchResult forward(const Batch& batch);

 private:
  /// One token of the batch.
  struct Row {
    const KvAppend* cache;
    int position;
  };

  /// One call of `forward`.
  struct Pass {
    std::deque<KvAppend> caches;
    std::vector<Row> rows;
    std::vector<QueryRun> all_queries;
    std::vector<QueryRun> wanted_queries;  // the tokens whose logits are wanted
    int live_rows = 0;                     // how many rows of `hidden` are still computed
    float* hidden = nullptr;               // [rows, width]
    float* angles = nullptr;               // [rows, rope angles]
    float* wide = nullptr;                 // a block's own values
  };

  void begin(const Batch& batch, LayerRange layers, Pass& pass);
  void embed(const Batch& batch, const Pass& pass);
  void store_keys_and_values(int layer, const Pass& pass, float* queries, const float* keys,
                             const float* values);
  void keep_only_wanted_rows(Pass& pass) const;
  void run_attention(int layer, Pass& pass);
  void run_feed_forward(int layer, const Pass& pass);
  std::span<const float> run_head(const Pass& pass);
  LinearInput normed_hidden(const Pass& pass, const std::vector<float>& norm) const;
  std::span<float> live_hidden(const Pass& pass) const;

  const ModelSpec& spec_;
  const DecoderWeights& weights_;
  const KvLayout& layout_;
  Compute& compute_;
  Rope rope_;
  Linear linear_;
  Attention attention_;
  FiniteCheck finite_check_;
  Scratch hidden_;
  Scratch angles_;
  Scratch wide_;
};

}  // namespace rung
