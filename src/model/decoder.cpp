#include "model/decoder.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace rung {

Decoder::Decoder(const ModelSpec& spec, const DecoderWeights& weights, const KvLayout& layout,
                 Compute& compute, std::string source)
    : spec_(spec),
      weights_(weights),
      layout_(layout),
      compute_(compute),
      rope_(spec.rope, weights.rope_divisors),
      linear_(compute),
      attention_(spec.attention, layout, compute),
      finite_check_(weights, std::move(source)),
      hidden_(compute.budget),
      angles_(compute.budget),
      wide_(compute.budget) {}

BatchResult Decoder::forward(const Batch& batch) {
  const LayerRange layers = batch.layers.value_or(LayerRange{0, spec_.layers});
  RUNG_CHECK(0 <= layers.begin && layers.begin < layers.end && layers.end <= spec_.layers);
  Pass pass;
  begin(batch, layers, pass);
  if (layers.begin == 0) {
    embed(batch, pass);
  } else {
    RUNG_CHECK(batch.hidden_states.size() == live_hidden(pass).size());
    // The caller may hand back the very span that the last call returned.
    std::memmove(pass.hidden, batch.hidden_states.data(), batch.hidden_states.size_bytes());
  }

  for (int layer = layers.begin; layer < layers.end; ++layer) {
    if (batch.is_cancelled && batch.is_cancelled()) {
      fail(ErrorKind::kCancelled, "the request was cancelled");
    }
    run_attention(layer, pass);
    run_feed_forward(layer, pass);
    const ProfileScope scope(compute_.profile, "finite check");
    finite_check_.require(live_hidden(pass), layer);
  }

  BatchResult result = {.vocabulary_size = static_cast<std::size_t>(spec_.vocabulary_size)};
  if (layers.end == spec_.layers) {
    result.logits = run_head(pass);
  } else {
    result.hidden_states = live_hidden(pass);
  }
  for (KvAppend& cache : pass.caches) {
    cache.commit();
  }
  return result;
}

void Decoder::begin(const Batch& batch, LayerRange layers, Pass& pass) {
  const ProfileScope scope(compute_.profile, "set-up");
  int wanted_rows = 0;
  for (const BatchEntry& entry : batch.entries) {
    const int tokens = static_cast<int>(entry.tokens.size());
    RUNG_CHECK(tokens > 0 && entry.wanted_logits >= 0 && entry.wanted_logits <= tokens);
    KvAppend& cache = pass.caches.emplace_back(*entry.sequence, layout_, layers, tokens);
    cache.allocate(compute_.budget);

    const int position = cache.first_position();
    const int row = static_cast<int>(pass.rows.size());
    pass.all_queries.push_back({&cache, position, tokens, row, row});
    if (entry.wanted_logits > 0) {
      const int skipped = tokens - entry.wanted_logits;
      pass.wanted_queries.push_back(
          {&cache, position + skipped, entry.wanted_logits, row + skipped, wanted_rows});
      wanted_rows += entry.wanted_logits;
    }
    for (int token = 0; token < tokens; ++token) {
      pass.rows.push_back({.cache = &cache, .position = position + token});
    }
  }

  const std::size_t rows = pass.rows.size();
  RUNG_CHECK(rows > 0);
  const AttentionSpec& attention = spec_.attention;
  // Queries, keys, values and attention's output; then the gated values; and last the logits.
  const int wide_width = std::max(2 * (attention.heads + attention.kv_heads) * attention.head_size,
                                  spec_.feed_forward_width);
  const std::size_t logits = std::size_t{1} * wanted_rows * spec_.vocabulary_size;
  pass.live_rows = static_cast<int>(rows);
  pass.hidden = hidden_.reserve<float>(rows * spec_.width);
  pass.wide = wide_.reserve<float>(std::max(rows * wide_width, logits));
  pass.angles = angles_.reserve<float>(rows * rope_.angles_size());
  compute_.for_each_token(pass.live_rows, [&](std::ptrdiff_t row, int /*thread*/) {
    rope_.fill_angles(pass.rows[row].position, pass.angles + row * rope_.angles_size());
  });
}

void Decoder::embed(const Batch& batch, const Pass& pass) {
  const ProfileScope scope(compute_.profile, "embedding");
  float* hidden = pass.hidden;
  for (const BatchEntry& entry : batch.entries) {
    for (const Token token : entry.tokens) {
      if (token < 0 || token >= spec_.vocabulary_size) {
        fail(ErrorKind::kInvalidRequest, "token id {} is outside the model's vocabulary of {}",
             token, spec_.vocabulary_size);
      }
      weights_.embedding.read_row(token, std::span(hidden, spec_.width));
      hidden += spec_.width;
    }
  }
  finite_check_.require(live_hidden(pass), kEmbeddingStage);
}

void Decoder::run_attention(int layer, Pass& pass) {
  const LayerWeights& weights = weights_.layers[layer];
  const std::size_t rows = pass.rows.size();
  float* queries = pass.wide;
  float* keys = queries + rows * weights.query.rows;
  float* values = keys + rows * weights.key.rows;
  float* attended = values + rows * weights.value.rows;
  linear_.project("query, key, value", normed_hidden(pass, weights.attention_norm),
                  {{weights.query, queries}, {weights.key, keys}, {weights.value, values}});
  store_keys_and_values(layer, pass, queries, keys, values);

  // Once the last layer's keys and values are stored, only the logits depend on what is left.
  const bool is_last = layer + 1 == spec_.layers;
  if (is_last) {
    keep_only_wanted_rows(pass);
  }
  if (pass.live_rows > 0) {
    attention_.run(layer, is_last ? pass.wanted_queries : pass.all_queries, queries, attended);
    linear_.project("attention output", {attended, pass.live_rows},
                    {{weights.attention_output, pass.hidden, /*adds_to_output=*/true}});
  }
}

void Decoder::store_keys_and_values(int layer, const Pass& pass, float* queries, const float* keys,
                                    const float* values) {
  const ProfileScope scope(compute_.profile, "rope and KV store");
  const LayerWeights& weights = weights_.layers[layer];
  const AttentionSpec& attention = spec_.attention;
  const int size = attention.head_size;
  compute_.for_each_token(pass.live_rows, [&](std::ptrdiff_t row, int /*thread*/) {
    const auto norm_and_rotate = [&](float* head, const std::vector<float>& norm) {
      if (!norm.empty()) {
        compute_.kernels.rms_norm(head, norm.data(), size, spec_.norm_epsilon, head);
      }
      rope_.rotate(pass.angles + row * rope_.angles_size(), head);
    };
    for (int head = 0; head < attention.heads; ++head) {
      norm_and_rotate(queries + (row * attention.heads + head) * size, weights.query_norm);
    }

    std::array<float, kMaxHeadSize> key;
    std::array<float, kMaxHeadSize> value;
    std::fill(key.begin() + size, key.begin() + layout_.padded_head_size, 0);
    std::fill(value.begin() + size, value.begin() + layout_.padded_head_size, 0);
    const auto [cache, position] = pass.rows[row];
    for (int head = 0; head < attention.kv_heads; ++head) {
      const std::ptrdiff_t offset = (row * attention.kv_heads + head) * size;
      std::copy_n(keys + offset, size, key.begin());
      std::copy_n(values + offset, size, value.begin());
      norm_and_rotate(key.data(), weights.key_norm);
      layout_.kernels.store(key.data(), value.data(), layout_.padded_head_size,
                            position % kPagePositions,
                            cache->head_page(position / kPagePositions, layer, head));
    }
  });
}

void Decoder::keep_only_wanted_rows(Pass& pass) const {
  const std::size_t width = spec_.width;
  pass.live_rows = 0;
  for (const QueryRun& run : pass.wanted_queries) {
    std::memmove(pass.hidden + run.first_output_row * width,
                 pass.hidden + run.first_query_row * width, run.tokens * width * sizeof(float));
    pass.live_rows += run.tokens;
  }
}

void Decoder::run_feed_forward(int layer, const Pass& pass) {
  if (pass.live_rows == 0) {
    return;
  }
  const LayerWeights& weights = weights_.layers[layer];
  linear_.project_gated("gate and up", normed_hidden(pass, weights.feed_forward_norm), weights.gate,
                        weights.up, pass.wide);
  linear_.project("down", {pass.wide, pass.live_rows},
                  {{weights.down, pass.hidden, /*adds_to_output=*/true}});
}

std::span<const float> Decoder::run_head(const Pass& pass) {
  if (pass.live_rows == 0) {
    return {};
  }
  linear_.project("output head", normed_hidden(pass, weights_.output_norm),
                  {{weights_.head, pass.wide}});
  const std::span<const float> logits(pass.wide,
                                      std::size_t{1} * pass.live_rows * spec_.vocabulary_size);
  const ProfileScope scope(compute_.profile, "finite check");
  finite_check_.require(logits, kHeadStage);
  return logits;
}

LinearInput Decoder::normed_hidden(const Pass& pass, const std::vector<float>& norm) const {
  return {.values = pass.hidden,
          .tokens = pass.live_rows,
          .norm_weights = norm.data(),
          .norm_epsilon = spec_.norm_epsilon};
}

std::span<float> Decoder::live_hidden(const Pass& pass) const {
  return {pass.hidden, std::size_t{1} * pass.live_rows * spec_.width};
}

}  // namespace rung
