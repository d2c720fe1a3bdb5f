// Qwen3, dense or a mixture of experts.
#include "model/arch/families.h"

namespace rung {

ModelSpec describe_qwen3(const Metadata& metadata) {
  ModelSpec spec = describe_qwen2(metadata);
  spec.attention.requires_biases = false;
  spec.attention.norm_queries_and_keys = true;
  return spec;
}

}  // namespace rung
