// What a header is parsed from: a file here, or one that is fetched in ranges.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <utility>

#include "base/file.h"

namespace rung {

class ByteSource {
 public:
  /// Fills all of `destination`, or throws. It is never asked for bytes past the size.
  using Reader = std::function<void(std::uint64_t offset, std::span<std::byte> destination)>;

  /// `path` names it in messages.
  ByteSource(std::filesystem::path path, std::uint64_t size, Reader reader)
      : path_(std::move(path)), size_(size), reader_(std::move(reader)) {}

  /// A view, which `file` must outlive.
  ByteSource(const InputFile& file)
      : ByteSource(file.path(), file.size(), std::bind_front(&InputFile::read_at, &file)) {}

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  void read_at(std::uint64_t offset, std::span<std::byte> destination) const {
    reader_(offset, destination);
  }

 private:
  std::filesystem::path path_;
  std::uint64_t size_;
  Reader reader_;
};

}  // namespace rung
