// A model file that is read past the page cache, for as long as the model runs.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/file.h"

namespace rung {

/// A direct read's offset, length and address are multiples of this, on any disk.
inline constexpr std::size_t kReadAlignment = 4096;

/// How experts are read, best first. Each falls back to the next where the system refuses it.
enum class ReadMethod { kUring, kThreads, kBuffered };

/// The one that RUNG_IO names (uring, threads or buffered), or the best. Throws kUsage.
ReadMethod chosen_read_method();

class DirectFile {
 public:
  DirectFile(const InputFile& file, ReadMethod method);
  DirectFile(const DirectFile&) = delete;
  DirectFile& operator=(const DirectFile&) = delete;
  ~DirectFile();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  std::uint64_t size() const { return opened_.st_size; }
  bool is_direct() const { return is_direct_; }

  /// Whether it was cut, written to or replaced since it was opened. A write changes the file's
  /// time before its bytes, so what was read before a "no" is from the file as it was.
  bool has_changed() const;

  /// Where reads are buffered, drops from the page cache what one of them brought in.
  void forget(std::uint64_t offset, std::size_t bytes) const;

 private:
  std::string path_;
  int descriptor_ = -1;
  bool is_direct_ = false;
  struct stat opened_ = {};
};

}  // namespace rung
