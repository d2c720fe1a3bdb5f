#include "hub/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/file.h"
#include "hub/disk.h"

namespace rung {

PartialFile::PartialFile(std::filesystem::path path, const RepositoryFile& file)
    : path_(std::move(path)),
      file_(file),
      hasher_(kind_of_hash(file.hash), file.size),
      size_(size_of_file(path_).value_or(0)) {
  if (size_ > 0) {
    hasher_.add_file(path_, file.name());
  }
  descriptor_ = open(path_.c_str(), O_CREAT | O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor_ < 0) {
    fail_on_file("create", path_, errno);
  }
}

PartialFile::~PartialFile() {
  close(descriptor_);
  if (size_ == 0 && file_.size > 0) {
    unlink(path_.c_str());
  }
}

void PartialFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count >= 0) {
      hasher_.add(bytes.substr(0, count));
      size_ += count;
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      fail_on_file("write", path_, errno);
    }
  }
}

bool PartialFile::verify() {
  const bool is_right = size_ == file_.size && hasher_.finish() == file_.hash;
  if ((is_right ? fsync(descriptor_) : ftruncate(descriptor_, 0)) != 0) {
    fail_on_file("write", path_, errno);
  }
  if (!is_right) {
    size_ = 0;
    hasher_ = Hasher(kind_of_hash(file_.hash), file_.size);
  }
  return is_right;
}

}  // namespace rung
