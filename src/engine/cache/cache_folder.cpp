#include "engine/cache/cache_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <utility>

#include <openssl/sha.h>

#include "base/arithmetic.h"
#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/units.h"

namespace rung {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kKeyLength = 2 * SHA256_DIGEST_LENGTH;
constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr mode_t kOwnerOnly = 0700;
constexpr std::int64_t kSecond = 1'000'000'000;

/// An unfinished file of this age has lost its writer.
constexpr std::int64_t kAbandonedAfter = 60 * kSecond;
constexpr std::string_view kUnfinishedMark = ".unfinished-";

/// A cache should not be what fills a disk.
constexpr std::uint64_t kBytesToLeaveFree = 256 * kMiB;

/// The folder is measured each time that this part of its limit has been written, which bounds
/// how far another process can take it past the limit.
constexpr std::uint64_t kMeasurementsToFill = 16;

bool is_key(std::string_view name) {
  return ascii::is_hex(name, kKeyLength);
}

bool is_unfinished(std::string_view name) {
  return is_key(name.substr(0, kKeyLength)) && name.substr(kKeyLength).starts_with(kUnfinishedMark);
}

/// Whole blocks, and one more for the group's folder.
std::uint64_t space_taken_by(std::uint64_t file_bytes) {
  constexpr std::uint64_t kBlockBytes = 4 * kKiB;
  return round_up(file_bytes, kBlockBytes) + kBlockBytes;
}

/// Calls `visit(name)` until it returns false. A folder that has gone has no entries.
template <typename Visit>
void for_each_name(const fs::path& folder, const Visit& visit) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error);
       !error && entry != fs::directory_iterator() && visit(entry->path().filename().string());
       entry.increment(error)) {
  }
}

struct StoredFile {
  CacheEntry entry;
  std::uint64_t bytes = 0;
  std::int64_t last_used = 0;
};

std::vector<StoredFile> find_files(const fs::path& root) {
  std::vector<StoredFile> files;
  for_each_name(root, [&](const std::string& group) {
    if (!is_key(group)) {
      return true;
    }
    for_each_name(root / group, [&](const std::string& name) {
      struct stat status = {};
      if ((is_key(name) || is_unfinished(name)) &&
          lstat((root / group / name).c_str(), &status) == 0) {
        files.push_back({.entry = {group, name},
                         .bytes = space_taken_by(status.st_size),
                         .last_used = status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec});
      }
      return true;
    });
    return true;
  });
  return files;
}

/// Returns zero, or the number of the error.
int write_all(int descriptor, std::initializer_list<std::span<const std::byte>> parts) {
  for (std::span<const std::byte> bytes : parts) {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
      if (count >= 0) {
        bytes = bytes.subspan(count);
      } else if (errno != EINTR) {
        return errno;
      }
    }
  }
  return 0;
}

}  // namespace

std::string make_key(std::string_view parent, std::span<const std::byte> bytes) {
  std::string input(parent);
  input.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest = {};
  SHA256(reinterpret_cast<const unsigned char*>(input.data()), input.size(), digest.data());
  std::string key;
  for (const unsigned char byte : digest) {
    key += kHexDigits[byte / 16];
    key += kHexDigits[byte % 16];
  }
  return key;
}

CacheFolder::CacheFolder(fs::path root, std::uint64_t max_bytes)
    : root_(std::move(root)), max_bytes_(max_bytes) {}

void CacheFolder::prepare() const {
  std::error_code ignored;  // the next call says why
  fs::create_directories(root_.parent_path(), ignored);
  struct stat status = {};
  if ((mkdir(root_.c_str(), kOwnerOnly) != 0 && errno != EEXIST) ||
      stat(root_.c_str(), &status) != 0) {
    fail_on_file("create", root_, errno);
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
    fail(ErrorKind::kIo, "{} is not a folder that this user owns", root_.string());
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0 && chmod(root_.c_str(), kOwnerOnly) != 0) {
    fail_on_file("restrict", root_, errno);
  }
}

fs::path CacheFolder::path_of(const CacheEntry& entry) const {
  return root_ / entry.group / entry.name;
}

std::vector<std::string> CacheFolder::list(const std::string& group, std::size_t max_names) const {
  std::vector<std::string> names;
  for_each_name(root_ / group, [&](const std::string& name) {
    if (is_key(name)) {
      names.push_back(name);
    }
    return names.size() < max_names;
  });
  return names;
}

void CacheFolder::remove(const CacheEntry& entry) const {
  if (std::error_code ignored; fs::remove(path_of(entry), ignored)) {
    rmdir((root_ / entry.group).c_str());  // fails, rightly, unless it is empty
  }
}

std::uint64_t CacheFolder::capacity(std::uint64_t file_bytes) const {
  return (max_bytes_ - max_bytes_ / kMeasurementsToFill) / space_taken_by(file_bytes);
}

std::int64_t CacheFolder::now() {
  timespec time = {};
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

bool CacheFolder::mark_used(const CacheEntry& entry, std::int64_t time) const {
  const timespec moment = {.tv_sec = time / kSecond, .tv_nsec = time % kSecond};
  const std::array<timespec, 2> times = {moment, moment};
  return utimensat(AT_FDCWD, path_of(entry).c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0;
}

void CacheFolder::make_room(std::uint64_t bytes) {
  if (bytes > allowance_bytes_) {
    allowance_bytes_ = std::max(bytes, max_bytes_ / kMeasurementsToFill);
    std::vector<StoredFile> files = find_files(root_);
    std::ranges::sort(files, std::greater(), &StoredFile::last_used);
    std::uint64_t total = allowance_bytes_;
    for (const StoredFile& file : files) {
      const bool is_abandoned =
          is_unfinished(file.entry.name) && now() - file.last_used > kAbandonedAfter;
      total += is_abandoned ? 0 : file.bytes;
      if (is_abandoned || total > max_bytes_) {
        remove(file.entry);
      }
    }
  }
  allowance_bytes_ -= bytes;
}

void CacheFolder::write(const CacheEntry& entry,
                        std::initializer_list<std::span<const std::byte>> parts,
                        std::int64_t time) {
  std::uint64_t bytes = 0;
  for (const auto& part : parts) {
    bytes += part.size();
  }
  prepare();  // deleting the folder is how a user clears the cache
  make_room(space_taken_by(bytes));
  const fs::path path = path_of(entry);
  std::error_code unknown;
  // Some network file systems report no capacity at all.
  if (const fs::space_info space = fs::space(root_, unknown);
      !unknown && space.capacity > 0 && space.available < bytes + kBytesToLeaveFree) {
    fail_on_file("write", path, ENOSPC);
  }

  // Not an AtomicFile, whose two waits for the disk buy nothing where readers verify a checksum.
  mkdir(path.parent_path().c_str(), kOwnerOnly);
  std::string unfinished = fmt::format("{}{}XXXXXX", path.string(), kUnfinishedMark);
  const int descriptor = mkostemp(unfinished.data(), O_CLOEXEC);  // for its owner only
  if (descriptor < 0) {
    fail_on_file("create", path, errno);
  }
  int error = write_all(descriptor, parts);
  if (close(descriptor) != 0 && error == 0) {
    error = errno;
  }
  if (error == 0 && std::rename(unfinished.c_str(), path.c_str()) != 0) {
    error = errno;
  }
  if (error != 0) {
    remove({entry.group, fs::path(unfinished).filename()});
    fail_on_file("write", path, error);
  }
  mark_used(entry, time);
}

}  // namespace rung
