// What a config.json says of a model, checked and put in GGUF's terms.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/metadata.h"
#include "convert/config_file.h"
#include "convert/families.h"

namespace rung {

inline constexpr int kMaxSourceContext = 1 << 30;
inline constexpr int kMaxSourceWidth = 1 << 18;

struct SourceModel {
  SourceFamily family;
  int layers = 0;
  int width = 0;
  int feed_forward_width = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int vocabulary_size = 0;
  int context = 0;
  int experts = 0;  // in each layer; zero in a dense model
  int expert_width = 0;
  int shared_expert_width = 0;
  bool ties_output = false;
  bool has_attention_biases = false;  // on all four projections
  bool has_feed_forward_biases = false;

  /// What each pair's frequency is divided by, under Llama 3's scaling. Otherwise empty.
  std::vector<float> rope_factors;

  /// The keys that describe the architecture.
  Metadata metadata;

  /// Sets one of the keys that start with the architecture's name.
  void set(std::string_view key, MetadataValue value);
};

/// Throws kUnsupported for any setting that would make the GGUF compute something else than
/// transformers does, and kBadFile for one that makes no sense.
SourceModel describe_source(const ConfigFile& config);

}  // namespace rung
