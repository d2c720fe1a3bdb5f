// File system operations whose failures name the path and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rung {

/// Keeps other processes and threads out until it is destroyed. The kernel lets go of it when its
/// holder dies, so it is never stale.
class FileLock {
 public:
  /// Waits for the lock, saying that another rung is busy with `subject`.
  FileLock(const std::filesystem::path& path, std::string_view subject);
  FileLock(FileLock&& other) noexcept;
  ~FileLock();

 private:
  int descriptor_;
};

void make_folder(const std::filesystem::path& folder);

/// Removes a file or a whole folder, if it is there. Links are not followed.
void remove_tree(const std::filesystem::path& path);

void remove_if_empty(const std::filesystem::path& folder);

void move_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Makes `to` a hard link to the file `from`, or else a copy of it.
void link_or_copy(const std::filesystem::path& from, const std::filesystem::path& to);

/// Sorted. A folder that is not there has none.
std::vector<std::filesystem::path> folder_entries(const std::filesystem::path& folder);

/// The size of the regular file that `path` leads to, if it leads to one.
std::optional<std::uint64_t> size_of_file(const std::filesystem::path& path);

/// The files below `folder`, leaving out what links point to.
std::uint64_t size_of_tree(const std::filesystem::path& folder);

/// Differs after any write to the file, even one that restores its modification time.
/// Empty if the file is not there.
std::string file_stamp(const std::filesystem::path& path);

/// Throws unless the disk that holds `folder` has room for `bytes`, which `subject` needs.
void require_free_space(const std::filesystem::path& folder, std::uint64_t bytes,
                        std::string_view subject);

}  // namespace rung
