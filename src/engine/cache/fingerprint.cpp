#include "engine/cache/fingerprint.h"

#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"

namespace rung {
namespace {

constexpr std::string_view kFormat = "rung fingerprint 1";

/// Differs after any write, even one that restores the modification time.
std::string stamp_of(const std::filesystem::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    return {};
  }
  return fmt::format("{} {} {} {}.{} {}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

std::string key_of(std::string_view parent, std::string_view text) {
  return make_key(parent, std::as_bytes(std::span(text)));
}

std::string hash_contents(const std::filesystem::path& path,
                          const std::function<bool()>& is_cancelled) {
  const InputFile file(path);
  std::vector<std::byte> buffer(256 * kKiB);
  std::string key;
  for (std::uint64_t offset = 0; offset < file.size(); offset += buffer.size()) {
    if (is_cancelled()) {
      fail(ErrorKind::kCancelled, "the model is being unloaded");
    }
    buffer.resize(std::min<std::uint64_t>(buffer.size(), file.size() - offset));
    file.read_at(offset, buffer);
    const XXH128_hash_t hash = XXH3_128bits(buffer.data(), buffer.size());
    key = make_key(key, std::as_bytes(std::span(&hash, 1)));
  }
  return key;
}

/// The fingerprint, and a check that ties it to its stamp.
std::string make_note(const std::string& stamp, const std::string& fingerprint) {
  return fmt::format("{}\n{}\n", fingerprint, key_of(stamp, fingerprint));
}

std::optional<std::string> read_note(const std::filesystem::path& path, const std::string& stamp) {
  try {
    const InputFile file(path);
    std::string note(std::min(file.size(), kKiB), '\0');
    file.read_at(0, std::as_writable_bytes(std::span(note)));
    std::string fingerprint = note.substr(0, note.find('\n'));
    return note == make_note(stamp, fingerprint) ? std::optional(std::move(fingerprint))
                                                 : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

FileVersion::FileVersion(std::filesystem::path path)
    : path_(std::move(path)), stamp_(stamp_of(path_)) {}

std::string FileVersion::fingerprint(CacheFolder& folder,
                                     const std::function<bool()>& is_cancelled) const {
  const CacheEntry entry = {.group = key_of("", kFormat), .name = key_of("", stamp_)};
  if (std::optional<std::string> known = read_note(folder.path_of(entry), stamp_)) {
    folder.mark_used(entry, CacheFolder::now());
    return *std::move(known);
  }
  std::string fingerprint = hash_contents(path_, is_cancelled);
  if (stamp_.empty() || stamp_of(path_) != stamp_) {
    fail(ErrorKind::kIo, "{} has changed since it was loaded", path_.string());
  }
  try {
    const std::string note = make_note(stamp_, fingerprint);
    folder.write(entry, {std::as_bytes(std::span(note))}, CacheFolder::now());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next start reads the file again
  }
  return fingerprint;
}

}  // namespace rung
