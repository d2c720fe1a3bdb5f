// Reads a GGUF model, in one file or split over several.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/metadata.h"
#include "weights/tensor_files.h"

namespace rung {

/// Opening checks the whole header: every tensor has a known type and lies inside its file.
class GgufFile : public TensorFiles {
 public:
  /// `path` may be any part of a split model. Throws kBadFile or kUnsupported.
  explicit GgufFile(const std::filesystem::path& path);

  const Metadata& metadata() const { return metadata_; }

 private:
  void add_remaining_parts(const std::string& prefix, std::int64_t count);

  Metadata metadata_;
};

}  // namespace rung
