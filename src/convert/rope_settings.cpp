#include "convert/rope_settings.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rung {
namespace {

constexpr double kMaxBase = 1e15;
constexpr double kMinFactor = 1e-3;
constexpr double kMaxFactor = 1e6;

void refuse_partial_rotation(const ConfigFile& settings) {
  if (settings.find_number("partial_rotary_factor", 0, 1).value_or(1) != 1) {
    settings.refuse("partial_rotary_factor", "rotates only whole heads");
  }
}

int read_original_context(const ConfigFile& config, const ConfigFile& rope, int context) {
  // As in transformers, a key at the top level wins.
  constexpr std::string_view kKey = "original_max_position_embeddings";
  const ConfigFile& holder = config.has(kKey) ? config : rope;
  return holder.find_integer(kKey, 1, kMaxSourceContext).value_or(context);
}

/// A pair that turns fewer than `low` times in the original context is slowed by the whole factor,
/// and one that turns more than `high` times is left alone. Between them the two speeds are mixed.
std::vector<float> llama3_factors(const ConfigFile& rope, double base, int head_size,
                                  int original_context) {
  const double factor = rope.get_number("factor", kMinFactor, kMaxFactor);
  const double low = rope.get_number("low_freq_factor", kMinFactor, kMaxFactor);
  const double high = rope.get_number("high_freq_factor", low, kMaxFactor);
  std::vector<float> factors;
  for (int pair = 0; pair < head_size / 2; ++pair) {
    const double frequency = std::pow(base, -2.0 * pair / head_size);
    const double turns = original_context * frequency / (2 * std::numbers::pi);
    double unscaled_share = turns >= high ? 1 : 0;
    if (turns > low && turns < high) {
      unscaled_share = (turns - low) / (high - low);
    }
    factors.push_back(static_cast<float>(1 / (unscaled_share + (1 - unscaled_share) / factor)));
  }
  return factors;
}

double yarn_magnitude(double factor, double strength) {
  return factor > 1 ? 1 + 0.1 * strength * std::log(factor) : 1;
}

/// What sine and cosine are multiplied by, if the config does not leave that to YaRN's formula.
std::optional<double> find_yarn_magnitude(const ConfigFile& rope, double factor) {
  if (rope.has("attention_factor")) {
    return rope.get_number("attention_factor", kMinFactor, kMaxFactor);
  }
  const double strength = rope.find_number("mscale", 0, kMaxFactor).value_or(0);
  const double strength_in_all = rope.find_number("mscale_all_dim", 0, kMaxFactor).value_or(0);
  if (strength == 0 || strength_in_all == 0) {
    return std::nullopt;
  }
  return yarn_magnitude(factor, strength) / yarn_magnitude(factor, strength_in_all);
}

void read_yarn(const ConfigFile& rope, int original_context, SourceModel& model) {
  if (!rope.find_bool("truncate").value_or(true)) {
    rope.refuse("truncate", "implements YaRN only with its range rounded to whole pairs");
  }
  const double factor = rope.find_number("factor", 1, kMaxFactor)
                            .value_or(static_cast<double>(model.context) / original_context);
  model.set("rope.scaling.type", std::string("yarn"));
  model.set("rope.scaling.factor", static_cast<float>(factor));
  model.set("rope.scaling.original_context_length", static_cast<std::uint32_t>(original_context));
  for (const std::string beta : {"beta_fast", "beta_slow"}) {
    if (const double turns = rope.find_number(beta, 0, kMaxFactor).value_or(0); turns > 0) {
      model.set("rope.scaling.yarn_" + beta, static_cast<float>(turns));
    }
  }
  // llama.cpp's converter writes the first key, which replaces the formula. Its engine reads only
  // the second, which multiplies the formula. With both, every reader gets the same magnitude.
  if (const std::optional<double> magnitude = find_yarn_magnitude(rope, factor)) {
    model.set("rope.scaling.yarn_attn_factor", static_cast<float>(*magnitude));
    model.set("rope.scaling.attn_factor",
              static_cast<float>(*magnitude / yarn_magnitude(factor, 1)));
  }
  // Qwen's model cards have users add YaRN without raising max_position_embeddings.
  const double stretched = std::min<double>(original_context * factor, kMaxSourceContext);
  model.context = std::max(model.context, static_cast<int>(stretched));
}

void read_scaling(const ConfigFile& config, const ConfigFile& rope, double base,
                  SourceModel& model) {
  refuse_partial_rotation(rope);
  for (const std::string_view key : {"full_attention", "sliding_attention", "mrope_section"}) {
    if (rope.has(key)) {
      rope.refuse(key, "implements only one rotation, for all layers and positions");
    }
  }
  const std::string_view type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.find_string(type_key).value_or("default");
  if (type == "linear") {
    model.set("rope.scaling.type", type);
    model.set("rope.scaling.factor",
              static_cast<float>(rope.get_number("factor", kMinFactor, kMaxFactor)));
  } else if (type == "yarn") {
    read_yarn(rope, read_original_context(config, rope, model.context), model);
  } else if (type == "llama3" && model.family.may_have_rope_factors) {
    model.rope_factors = llama3_factors(rope, base, model.head_size,
                                        read_original_context(config, rope, model.context));
  } else if (type != "default") {
    rope.refuse(type_key, "implements only default, linear, yarn and, for Llama, llama3");
  }
}

}  // namespace

void read_rope_settings(const ConfigFile& config, SourceModel& model) {
  refuse_partial_rotation(config);
  // Version 4 has `rope_theta` and `rope_scaling`; version 5 has both in `rope_parameters`.
  const std::optional<ConfigFile> scaling = config.find_section("rope_scaling");
  const std::optional<ConfigFile> parameters = config.find_section("rope_parameters");
  const std::optional<ConfigFile>& rope = scaling ? scaling : parameters;

  std::optional<double> base = rope ? rope->find_number("rope_theta", 1, kMaxBase) : std::nullopt;
  if (!base) {
    base = config.find_number("rope_theta", 1, kMaxBase);
  }
  // Someone who adds `rope_scaling` to a version 5 file means to keep its base.
  if (!base && parameters) {
    base = parameters->find_number("rope_theta", 1, kMaxBase);
  }
  const double chosen_base = base.value_or(model.family.default_rope_base);
  model.set("rope.freq_base", static_cast<float>(chosen_base));
  if (rope) {
    read_scaling(config, *rope, chosen_base, model);
  }
}

}  // namespace rung
