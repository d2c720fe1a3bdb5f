// A download on disk, which outlives the process so that another can resume it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "hub/checksum.h"
#include "hub/repository.h"

namespace rung {

/// It keeps no record beside the bytes: their count is the position, and the hash of the whole
/// file, checked at the end, vouches for them.
class PartialFile {
 public:
  /// Reads what is there already, to go on with its hash.
  PartialFile(std::filesystem::path path, const RepositoryFile& file);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();

  std::uint64_t size() const { return size_; }
  void append(std::string_view bytes);

  /// If the size and hash are right, makes the bytes durable. If not, drops them all.
  bool verify();

 private:
  std::filesystem::path path_;
  RepositoryFile file_;
  Hasher hasher_;
  std::uint64_t size_;
  int descriptor_ = -1;
};

}  // namespace rung
