// Matches a checkpoint's tensors to the ones that the GGUF must have.
#pragma once

#include <filesystem>
#include <vector>

#include "convert/quant_mix.h"
#include "convert/source_model.h"
#include "weights/tensor_files.h"

namespace rung {

struct PlannedTensor {
  const TensorInfo* source = nullptr;
  TensorInfo target;  // its name, type and shape
  /// If not zero, the rows form heads of this size, whose two halves are to be interleaved.
  int interleaved_head_size = 0;
};

/// In the order of the forward pass. Throws kBadFile for a tensor that is missing or has the wrong
/// shape, and kUnsupported for one that would be left over. `folder` is for messages.
std::vector<PlannedTensor> plan_tensors(const SourceModel& model, const TensorFiles& files,
                                        const QuantMix& mix, const std::filesystem::path& folder);

}  // namespace rung
