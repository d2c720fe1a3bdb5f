#include "weights/tensor_files.h"

#include <utility>

#include "base/error.h"
#include "weights/file_faults.h"

namespace rung {

InputFile TensorFiles::open_part(const std::filesystem::path& path, std::size_t index,
                                 std::size_t count) {
  try {
    return InputFile(path);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) {
      throw;
    }
    fail(ErrorKind::kBadFile,
         "{} is missing: it is part {} of {} of the model. Download every part into one folder.",
         path.string(), index + 1, count);
  }
}

void TensorFiles::add_part(InputFile file, std::vector<TensorInfo> tensors) {
  for (TensorInfo& tensor : tensors) {
    if (!index_of_name_.emplace(tensor.name, tensors_.size()).second) {
      fail_as_inconsistent(file.path(),
                           fmt::format("the model has tensor {} twice", printable(tensor.name)));
    }
    tensor.part = parts_.size();
    tensors_.push_back(std::move(tensor));
  }
  parts_.push_back(std::move(file));
}

const TensorInfo* TensorFiles::find_tensor(std::string_view name) const {
  const auto entry = index_of_name_.find(name);
  return entry != index_of_name_.end() ? &tensors_[entry->second] : nullptr;
}

std::uint64_t TensorFiles::file_bytes() const {
  std::uint64_t bytes = 0;
  for (const InputFile& part : parts_) {
    bytes += part.size();
  }
  return bytes;
}

void TensorFiles::read(const TensorInfo& tensor, std::uint64_t offset,
                       std::span<std::byte> destination) const {
  RUNG_CHECK(offset <= tensor.bytes && destination.size() <= tensor.bytes - offset);
  parts_[tensor.part].read_at(tensor.offset + offset, destination);
}

}  // namespace rung
