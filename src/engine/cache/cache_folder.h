// A private folder of files that may be lost at any time, under a limit on their size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rung {

/// The SHA-256 of `parent` and `bytes`, in hexadecimal. Every name in the folder is such a key.
std::string make_key(std::string_view parent, std::span<const std::byte> bytes);

struct CacheEntry {
  std::string group;
  std::string name;
};

/// Files lie at ROOT/GROUP/NAME, and nothing that is named otherwise is ever counted or removed.
/// There is no index and no lock, so any number of processes may share the folder. A file's
/// modification time is when it was last used. Only the const functions are thread-safe.
class CacheFolder {
 public:
  CacheFolder(std::filesystem::path root, std::uint64_t max_bytes);

  /// Creates the folder, and closes it to other users. Throws if it is not this user's.
  void prepare() const;

  std::filesystem::path path_of(const CacheEntry& entry) const;
  std::vector<std::string> list(const std::string& group, std::size_t max_names) const;
  void remove(const CacheEntry& entry) const;

  /// How many files of this size fit together.
  std::uint64_t capacity(std::uint64_t file_bytes) const;

  /// Returns whether the file is there. Times are nanoseconds since 1970.
  bool mark_used(const CacheEntry& entry, std::int64_t time) const;

  /// Makes room by removing what was least recently used. The file appears whole or not at all,
  /// though a power cut may damage it. Throws kIo.
  void write(const CacheEntry& entry, std::initializer_list<std::span<const std::byte>> parts,
             std::int64_t time);

  static std::int64_t now();

 private:
  void make_room(std::uint64_t bytes);

  std::filesystem::path root_;
  std::uint64_t max_bytes_;
  /// What may be written before the folder is measured again.
  std::uint64_t allowance_bytes_ = 0;
};

}  // namespace rung
