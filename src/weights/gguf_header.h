// Parses and checks the header of one GGUF file.
#pragma once

#include <vector>

#include "base/metadata.h"
#include "base/units.h"
#include "weights/byte_source.h"
#include "weights/tensor_info.h"

namespace rung {

/// The largest vocabularies take about 16 MiB.
inline constexpr std::uint64_t kMaxGgufHeaderBytes = 256 * kMiB;

/// Of keys, and of tensors, in one file. The largest models have a few thousand tensors.
inline constexpr std::uint64_t kMaxGgufEntries = 1 << 20;

struct GgufHeader {
  Metadata metadata;
  std::vector<TensorInfo> tensors;
};

/// Lists of booleans become lists of integers, and lists of doubles lists of floats. A list of
/// lists, which no model uses, is passed over.
GgufHeader read_gguf_header(const ByteSource& file);

}  // namespace rung
