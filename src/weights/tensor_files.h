// The named tensors of a model, in one file or several, whatever their format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "weights/tensor_info.h"

namespace rung {

/// Tensor data is read on demand and never mapped, so a file cut later is an error, not a signal.
class TensorFiles {
 public:
  const std::vector<TensorInfo>& tensors() const { return tensors_; }
  const TensorInfo* find_tensor(std::string_view name) const;

  /// The size of all parts together.
  std::uint64_t file_bytes() const;

  /// Reads part of a tensor, starting `offset` bytes into it. Safe from several threads at once.
  void read(const TensorInfo& tensor, std::uint64_t offset, std::span<std::byte> destination) const;

  std::size_t part_count() const { return parts_.size(); }
  const InputFile& part(std::size_t index) const { return parts_[index]; }

 protected:
  /// Throws kBadFile if a name is already taken.
  void add_part(InputFile file, std::vector<TensorInfo> tensors);

  /// Opens part `index` of `count`, from 0, with an error that says so if it is missing.
  static InputFile open_part(const std::filesystem::path& path, std::size_t index,
                             std::size_t count);

 private:
  std::vector<InputFile> parts_;
  std::vector<TensorInfo> tensors_;
  std::map<std::string, std::size_t, std::less<>> index_of_name_;
};

}  // namespace rung
