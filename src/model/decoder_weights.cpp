#include "model/decoder_weights.h"

#include <fmt/core.h>

namespace rung {
namespace {

void declare_layer(WeightLoader& loader, const ModelSpec& spec, int index, LayerWeights& layer) {
  const auto named = [index](std::string_view part) {
    return fmt::format("blk.{}.{}", index, part);
  };
  const AttentionSpec& attention = spec.attention;
  const int query_width = attention.heads * attention.head_size;
  const int kv_width = attention.kv_heads * attention.head_size;

  layer.attention_norm = loader.read_vector(named("attn_norm.weight"), spec.width);
  loader.declare(named("attn_q"), {query_width, spec.width}, layer.query);
  loader.declare(named("attn_k"), {kv_width, spec.width}, layer.key);
  loader.declare(named("attn_v"), {kv_width, spec.width}, layer.value);
  if (attention.requires_biases) {
    layer.query.bias = loader.read_vector(named("attn_q.bias"), query_width);
    layer.key.bias = loader.read_vector(named("attn_k.bias"), kv_width);
    layer.value.bias = loader.read_vector(named("attn_v.bias"), kv_width);
  }
  if (attention.norm_queries_and_keys) {
    layer.query_norm = loader.read_vector(named("attn_q_norm.weight"), attention.head_size);
    layer.key_norm = loader.read_vector(named("attn_k_norm.weight"), attention.head_size);
  }
  loader.declare(named("attn_output"), {spec.width, query_width}, layer.attention_output);

  layer.feed_forward_norm = loader.read_vector(named("ffn_norm.weight"), spec.width);
  loader.declare(named("ffn_gate"), {spec.feed_forward_width, spec.width}, layer.gate);
  loader.declare(named("ffn_up"), {spec.feed_forward_width, spec.width}, layer.up);
  loader.declare(named("ffn_down"), {spec.width, spec.feed_forward_width}, layer.down);
}

}  // namespace

DecoderWeights::DecoderWeights(WeightLoader loader, const ModelSpec& spec, ThreadPool& pool,
                               MemoryBudget& budget) {
  const MatrixShape vocabulary_shape = {loader.rows_of("token_embd"), spec.width};
  loader.declare("token_embd", vocabulary_shape, embedding);
  for (int index = 0; index < spec.layers; ++index) {
    declare_layer(loader, spec, index, layers.emplace_back());
  }
  output_norm = loader.read_vector("output_norm.weight", spec.width);
  const bool has_own_head = loader.has("output.weight");
  if (has_own_head) {
    loader.declare("output", vocabulary_shape, head);
  }
  if (loader.has("rope_freqs.weight")) {
    rope_divisors = loader.read_vector("rope_freqs.weight", spec.rope.dimensions / 2);
  }

  memory = loader.read_matrices(pool, budget);
  if (!has_own_head) {
    head = embedding;
  }
}

}  // namespace rung
