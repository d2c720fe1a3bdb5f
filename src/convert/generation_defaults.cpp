#include "convert/generation_defaults.h"

#include <array>
#include <climits>
#include <utility>

#include "base/token.h"

namespace rung {
namespace {

struct SamplingKey {
  std::string_view source_name;
  const char* gguf_name;
  double lowest;
  double highest;
};

constexpr auto kSamplingKeys = std::to_array<SamplingKey>({
    {"temperature", "general.sampling.temp", 0, 100},
    {"top_p", "general.sampling.top_p", 0, 1},
    {"min_p", "general.sampling.min_p", 0, 1},
    {"repetition_penalty", "general.sampling.penalty_repeat", 0.01, 100},
});

void import_sampling(const ConfigFile& generation, Metadata& metadata) {
  for (const SamplingKey& key : kSamplingKeys) {
    if (const auto value = generation.find_number(key.source_name, key.lowest, key.highest)) {
      metadata.set(key.gguf_name, static_cast<float>(*value));
    }
  }
  // Both 0 and vLLM's -1 mean no limit.
  if (const auto top_k = generation.find_integer("top_k", -1, INT_MAX)) {
    metadata.set("general.sampling.top_k", std::int32_t{std::max(*top_k, 0)});
  }
  // Only a written `false` asks for the likeliest token. Most files just leave the key out.
  if (!generation.find_bool("do_sample").value_or(true)) {
    metadata.set("general.sampling.temp", 0.0F);
  }
}

}  // namespace

void import_generation_defaults(const ConfigFile& generation, const ConfigFile& config,
                                int vocabulary_size, Metadata& metadata) {
  import_sampling(generation, metadata);
  const ConfigFile& holder = generation.has("eos_token_id") ? generation : config;
  std::vector<Token> end_tokens;
  for (const std::int64_t id : holder.find_integers("eos_token_id")) {
    // Any other id can never be generated, so it ends nothing in transformers either.
    if (id >= 0 && id < vocabulary_size) {
      end_tokens.push_back(static_cast<Token>(id));
    }
  }
  if (!end_tokens.empty()) {
    metadata.set("rung.end_token_ids", std::move(end_tokens));
  }
}

}  // namespace rung
