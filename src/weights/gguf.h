// Reads a GGUF model, in one file or split over several.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/metadata.h"
#include "weights/tensor_info.h"

namespace rung {

/// Opening checks the whole header: every tensor has a known type and lies inside its file.
/// Tensor data is read on demand and never mapped, so a file cut later is an error, not a signal.
class GgufFile {
 public:
  /// `path` may be any part of a split model. Throws kBadFile or kUnsupported.
  explicit GgufFile(const std::filesystem::path& path);

  const Metadata& metadata() const { return metadata_; }
  const std::vector<TensorInfo>& tensors() const { return tensors_; }
  const TensorInfo* find_tensor(std::string_view name) const;

  /// The size of all parts together.
  std::uint64_t file_bytes() const;

  /// Reads part of a tensor, starting `offset` bytes into it. Safe from several threads at once.
  void read(const TensorInfo& tensor, std::uint64_t offset, std::span<std::byte> destination) const;

 private:
  void add_remaining_parts(const std::string& prefix, std::int64_t count);
  void add_part(InputFile file, std::vector<TensorInfo> tensors);

  std::vector<InputFile> parts_;
  Metadata metadata_;
  std::vector<TensorInfo> tensors_;
  std::map<std::string, std::size_t, std::less<>> index_of_name_;
};

}  // namespace rung
