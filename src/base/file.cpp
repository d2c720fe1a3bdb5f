#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/units.h"

namespace rung {
namespace {

constexpr mode_t kFileMode = 0666;  // narrowed by the umask

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::filesystem::path temporary_name_for(const std::filesystem::path& path) {
  static std::atomic<unsigned> counter = 0;
  return fmt::format("{}.{}-{}.tmp", path.string(), getpid(), counter++);
}

/// Makes a rename survive a power cut. Some file systems cannot, and the file is whole either way.
void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor >= 0) {
    fsync(descriptor);
    close(descriptor);
  }
}

}  // namespace

void fail_on_file(std::string_view action, const std::filesystem::path& path, int error_number) {
  if (error_number == ENOSPC || error_number == EDQUOT) {
    fail(ErrorKind::kIo, "cannot {} {}: the disk is full. Free some space and try again.", action,
         path.string());
  }
  fail(error_number == ENOENT ? ErrorKind::kNotFound : ErrorKind::kIo, "cannot {} {}: {}", action,
       path.string(), std::generic_category().message(error_number));
}

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) {
    fail_on_file("open", path_, errno);
  }
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail(ErrorKind::kBadFile, "{} is not a regular file", path_.string());
  }
  size_ = status.st_size;
}

InputFile::InputFile(InputFile&& other) noexcept {
  *this = std::move(other);
}

InputFile& InputFile::operator=(InputFile&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  std::swap(size_, other.size_);
  return *this;
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

void InputFile::read_at(std::uint64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count =
        pread(descriptor_, destination.data(), destination.size(), static_cast<off_t>(offset));
    if (count > 0) {
      offset += count;
      destination = destination.subspan(count);
    } else if (count == 0) {
      fail(ErrorKind::kBadFile, "{} is cut short: it ends before byte {}", path_.string(),
           format_count(offset + destination.size()));
    } else if (errno != EINTR) {
      fail_on_file("read", path_, errno);
    }
  }
}

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)), temporary_path_(temporary_name_for(path_)) {
  // A file with no name vanishes even after `kill -9`. Naming it later goes through /proc.
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = open(folder_of(path_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kFileMode);
  }
  if (descriptor_ < 0) {
    descriptor_ = open(temporary_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kFileMode);
    has_temporary_name_ = true;
  }
  if (descriptor_ < 0) {
    fail_on_file("create", path_, errno);
  }
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (has_temporary_name_) {
    unlink(temporary_path_.c_str());
  }
}

void AtomicFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count >= 0) {
      size_ += count;
      bytes = bytes.subspan(count);
    } else if (errno != EINTR) {
      fail_on_file("write", path_, errno);
    }
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0) {
    fail_on_file("write", path_, errno);
  }
  if (!has_temporary_name_) {
    const std::string link = fmt::format("/proc/self/fd/{}", descriptor_);
    if (linkat(AT_FDCWD, link.c_str(), AT_FDCWD, temporary_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_on_file("create", path_, errno);
    }
    has_temporary_name_ = true;
  }
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) {
    fail_on_file("create", path_, errno);
  }
  has_temporary_name_ = false;
  sync_folder(folder_of(path_));
}

std::string read_file(const std::filesystem::path& path, std::uint64_t max_bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) {
    fail_on_file("open", path, errno);
  }
  std::string contents;
  std::array<char, 1 << 16> buffer;
  while (const std::size_t count = std::fread(buffer.data(), 1, buffer.size(), file.get())) {
    if (contents.size() + count > max_bytes) {
      fail(ErrorKind::kTooLarge, "{} is larger than the limit of {}", path.string(),
           format_bytes(max_bytes));
    }
    contents.append(buffer.data(), count);
  }
  if (std::ferror(file.get()) != 0) {
    fail_on_file("read", path, errno);
  }
  return contents;
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.append(contents);
  file.commit();
}

}  // namespace rung
