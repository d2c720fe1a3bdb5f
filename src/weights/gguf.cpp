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
  for (auto index = static_cast<std::int64_t>(part_count()); index < count; ++index) {
    InputFile file = open_part(prefix + part_suffix(index, count), index, count);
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
  if (expected != std::ssize(tensors())) {
    fail_as_inconsistent(metadata_.source(), fmt::format("its parts hold {} tensors and not {}",
                                                         tensors().size(), expected));
  }
}

}  // namespace rung
