// Granite 3's mixtures of experts: Mixtral with four multipliers.
#include "model/arch/families.h"
#include "model/arch/family_keys.h"

namespace rung {

ModelSpec describe_granite_moe(const Metadata& metadata) {
  const FamilyKeys keys(metadata);
  ModelSpec spec = describe_llama(metadata);
  spec.embedding_scale = static_cast<float>(keys.positive("embedding_scale", 1));
  spec.residual_scale = static_cast<float>(keys.positive("residual_scale", 1));
  spec.logit_scale = static_cast<float>(1 / keys.positive("logit_scale"));
  spec.attention.score_scale = keys.positive("attention.scale", 0);
  return spec;
}

}  // namespace rung
