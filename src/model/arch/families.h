// One function for each family. To add one, write its file here and list it in spec.cpp.
#pragma once

#include "model/spec.h"

namespace rung {

ModelSpec describe_granite_moe(const Metadata& metadata);
ModelSpec describe_llama(const Metadata& metadata);
ModelSpec describe_qwen2(const Metadata& metadata);
ModelSpec describe_qwen2_moe(const Metadata& metadata);
ModelSpec describe_qwen3(const Metadata& metadata);
ModelSpec describe_smallthinker(const Metadata& metadata);

}  // namespace rung
