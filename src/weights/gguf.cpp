#include "weights/gguf.h"

#include <utility>

#include "base/error.h"
#include "weights/file_faults.h"
#include "weights/gguf_header.h"

namespace rung {
namespace {

/// `index` counts from 0, as `split.no` does; file names count from 1.
std::string part_suffix(std::uint64_t index, std::int64_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

/// The start of the path that all parts share.
std::string split_prefix(const std::filesystem::path& path, std::uint64_t index,
                         std::int64_t count) {
  const std::string suffix = part_suffix(index, count);
  const std::string& name = path.native();
  if (!name.ends_with(suffix)) {
    fail(ErrorKind::kBadFile,
         "{} is part {} of a model split into {} files, so its name must end in {} for the others "
         "to be found. Give the parts their original names.",
         name, index + 1, count, suffix);
  }
  return name.substr(0, name.size() - suffix.size());
}

InputFile open_part(const std::string& prefix, std::int64_t index, std::int64_t count) {
  const std::string path = prefix + part_suffix(index, count);
  try {
    return InputFile(path);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) {
      throw;
    }
    fail(ErrorKind::kBadFile,
         "{} is missing: it is part {} of {} of the model. Download every part into one folder.",
         path, index + 1, count);
  }
}

}  // namespace

GgufFile::GgufFile(const std::filesystem::path& path) {
  InputFile file(path);
  GgufHeader header = read_gguf_header(file);
  metadata_ = std::move(header.metadata);
  // A file that was merged from parts keeps the key, with a count of 0.
  const std::int64_t count = metadata_.find_integer("split.count").value_or(1);
  if (count <= 1) {
    add_part(std::move(file), std::move(header.tensors));
    return;
  }

  const std::int64_t given_index = metadata_.get_integer("split.no");
  if (given_index < 0 || given_index >= count) {
    fail_as_inconsistent(path, fmt::format("split.no is {}, of {} parts", given_index, count));
  }
  const std::string prefix = split_prefix(path, given_index, count);
  if (given_index == 0) {
    add_part(std::move(file), std::move(header.tensors));
  }
  add_remaining_parts(prefix, count);
}

void GgufFile::add_remaining_parts(const std::string& prefix, std::int64_t count) {
  for (auto index = std::ssize(parts_); index < count; ++index) {
    InputFile file = open_part(prefix, index, count);
    GgufHeader header = read_gguf_header(file);
    if (header.metadata.find_integer("split.no") != index ||
        header.metadata.find_integer("split.count") != count) {
      fail_as_inconsistent(
          file.path(), fmt::format("it is not part {} of {}, as its name says", index + 1, count));
    }
    if (index == 0) {
      metadata_ = std::move(header.metadata);
    }
    add_part(std::move(file), std::move(header.tensors));
  }
  const std::int64_t expected = metadata_.get_integer("split.tensors.count");
  if (expected != std::ssize(tensors_)) {
    fail_as_inconsistent(parts_[0].path(), fmt::format("its parts hold {} tensors and not {}",
                                                       tensors_.size(), expected));
  }
}

void GgufFile::add_part(InputFile file, std::vector<TensorInfo> tensors) {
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

const TensorInfo* GgufFile::find_tensor(std::string_view name) const {
  const auto entry = index_of_name_.find(name);
  return entry != index_of_name_.end() ? &tensors_[entry->second] : nullptr;
}

std::uint64_t GgufFile::file_bytes() const {
  std::uint64_t bytes = 0;
  for (const InputFile& part : parts_) {
    bytes += part.size();
  }
  return bytes;
}

void GgufFile::read(const TensorInfo& tensor, std::uint64_t offset,
                    std::span<std::byte> destination) const {
  RUNG_CHECK(offset <= tensor.bytes && destination.size() <= tensor.bytes - offset);
  parts_[tensor.part].read_at(tensor.offset + offset, destination);
}

}  // namespace rung
