#include "hub/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "hub/progress.h"

namespace rung {
namespace {

namespace fs = std::filesystem;

void check(const std::error_code& error, std::string_view action, const fs::path& path) {
  if (error) {
    fail_on_file(action, path, error.value());
  }
}

}  // namespace

FileLock::FileLock(const fs::path& path, std::string_view subject)
    : descriptor_(open(path.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    fail_on_file("create", path, errno);
  }
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) {
    return;
  }
  if (errno == EWOULDBLOCK) {
    log_info("Waiting for another rung that is working on {}", subject);
  }
  while (flock(descriptor_, LOCK_EX) != 0) {
    if (const int error_number = errno; error_number != EINTR) {
      close(descriptor_);
      fail_on_file("lock", path, error_number);
    }
  }
}

FileLock::FileLock(FileLock&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}

FileLock::~FileLock() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  check(error, "create", folder);
}

void remove_tree(const fs::path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  check(error, "remove", path);
}

void remove_if_empty(const fs::path& folder) {
  rmdir(folder.c_str());
}

void move_file(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  check(error, "create", to);
}

void link_or_copy(const fs::path& from, const fs::path& to) {
  remove_tree(to);
  if (linkat(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), AT_SYMLINK_FOLLOW) == 0) {
    return;
  }
  const InputFile source(from);
  require_free_space(to.parent_path(), source.size(), fmt::format("a copy of {}", from.string()));
  AtomicFile copy(to);
  ProgressBar bar("Copying", ProgressBar::Show::kIfSlow);
  std::vector<std::byte> block;
  while (copy.size() < source.size()) {
    block.resize(std::min(kMiB, source.size() - copy.size()));
    source.read_at(copy.size(), block);
    copy.append(block);
    bar.update(copy.size(), source.size());
  }
  copy.commit();
}

std::vector<fs::path> folder_entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  if (error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory) {
    check(error, "read", folder);
  }
  std::ranges::sort(entries);
  return entries;
}

std::optional<std::uint64_t> size_of_file(const fs::path& path) {
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  return error ? std::nullopt : std::optional(size);
}

std::uint64_t size_of_tree(const fs::path& folder) {
  std::uint64_t bytes = 0;
  for (const fs::path& entry : folder_entries(folder)) {
    std::error_code vanished;
    if (!fs::is_symlink(entry, vanished)) {
      bytes += size_of_file(entry).value_or(0) + size_of_tree(entry);
    }
  }
  return bytes;
}

std::string file_stamp(const fs::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    return {};
  }
  return fmt::format("{} {}.{:09} {}.{:09}", status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

void require_free_space(const fs::path& folder, std::uint64_t bytes, std::string_view subject) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  // Some network file systems report no capacity at all. A write still fails cleanly there.
  if (!error && space.capacity > 0 && space.available < bytes) {
    fail(ErrorKind::kIo,
         "not enough disk space: {} needs {} more in {}, which has {} free. Free some space, or "
         "set RUNG_HOME to a folder on a larger disk.",
         subject, format_bytes(bytes), folder.string(), format_bytes(space.available));
  }
}

}  // namespace rung
