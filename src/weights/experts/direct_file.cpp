#include "weights/experts/direct_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "base/error.h"

namespace rung {
namespace {

bool is_same_file(const struct stat& left, const struct stat& right) {
  return left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

/// Returns -1 where the file system refuses. Some do so only at the first read.
int open_direct(const std::string& path, const struct stat& expected) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECT);
  if (descriptor < 0) {
    return -1;
  }
  alignas(kReadAlignment) std::array<std::byte, kReadAlignment> block;
  struct stat status = {};
  if (fstat(descriptor, &status) != 0 || !is_same_file(status, expected) ||
      pread(descriptor, block.data(), block.size(), 0) <= 0) {
    close(descriptor);
    return -1;
  }
  return descriptor;
}

}  // namespace

ReadMethod chosen_read_method() {
  const char* variable = std::getenv("RUNG_IO");
  const std::string_view name = variable != nullptr ? variable : "";
  if (name.empty() || name == "uring") {
    return ReadMethod::kUring;
  }
  if (name == "threads") {
    return ReadMethod::kThreads;
  }
  if (name == "buffered") {
    return ReadMethod::kBuffered;
  }
  fail(ErrorKind::kUsage, "RUNG_IO is \"{}\". Set it to uring, threads or buffered.", name);
}

DirectFile::DirectFile(const InputFile& file, ReadMethod method)
    : path_(std::filesystem::absolute(file.path()).string()) {
  if (fstat(file.descriptor(), &opened_) != 0) {
    fail_on_file("open", path_, errno);
  }
  opened_.st_size = static_cast<off_t>(file.size());  // as it was when its header was checked
  if (method != ReadMethod::kBuffered) {
    descriptor_ = open_direct(path_, opened_);
  }
  is_direct_ = descriptor_ >= 0;
  if (!is_direct_) {
    descriptor_ = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
    if (descriptor_ < 0) {
      fail_on_file("open", path_, errno);
    }
    posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);  // no reading ahead
  }
}

DirectFile::~DirectFile() {
  close(descriptor_);
}

bool DirectFile::has_changed() const {
  struct stat now = {};
  if (fstat(descriptor_, &now) != 0 || now.st_size != opened_.st_size ||
      now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec) {
    return true;
  }
  // A file that was only moved or deleted is still whole for those who have it open.
  return stat(path_.c_str(), &now) == 0 && !is_same_file(now, opened_);
}

void DirectFile::forget(std::uint64_t offset, std::size_t bytes) const {
  if (!is_direct_) {
    posix_fadvise(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                  POSIX_FADV_DONTNEED);
  }
}

}  // namespace rung
