// What a model is made of, from its headers alone: before it is downloaded, converted or loaded.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/metadata.h"
#include "weights/tensor_info.h"

namespace rung {

/// The GGUF that a model is, or will be once it is converted.
struct ModelOutline {
  std::string name;
  /// Before a conversion, it lacks the keys of the tokenizer and of sampling.
  Metadata metadata;
  /// Before a conversion, they have no `part` and `offset`.
  std::vector<TensorInfo> tensors;
  /// Of all parts. Before a conversion it leaves out the header, which is a few megabytes.
  std::uint64_t file_bytes = 0;
  /// The file, or a part of it, if it is on this machine already.
  std::optional<std::filesystem::path> local_file;
};

/// `model` is as for `resolve_model`. Adds nothing to the store. Of a hub model that is not there,
/// it fetches only config.json, the index of shards and the start of each file of weights.
ModelOutline outline_model(const std::string& model);

}  // namespace rung
