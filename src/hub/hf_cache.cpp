// The cache keeps each repository in a folder "models--owner--repo":
//   blobs/<hash>                the contents
//   snapshots/<commit>/<path>   a link to a blob, or the file itself where links cannot be made
//   refs/main                   a commit
#include "hub/hf_cache.h"

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "hub/checksum.h"
#include "hub/disk.h"
#include "hub/settings.h"

namespace rung {
namespace {

namespace fs = std::filesystem;

/// The hub ignores letter case, and the cache has a folder for each spelling that was used.
std::vector<fs::path> cached_folders(std::string_view id) {
  const std::size_t slash = id.find('/');
  const std::string wanted =
      ascii::lower(fmt::format("models--{}--{}", id.substr(0, slash), id.substr(slash + 1)));
  std::vector<fs::path> folders;
  try {
    folders = folder_entries(hf_cache_folder());
  } catch (const Error& error) {
    log_warning("not using the Hugging Face cache: {}", error.what());
  }
  std::erase_if(folders, [&wanted](const fs::path& folder) {
    return ascii::lower(folder.filename().string()) != wanted;
  });
  return folders;
}

/// A link's target gives the file's hash. A plain file cannot be checked, and is left out.
std::vector<RepositoryFile> list_snapshot(const fs::path& snapshot) {
  std::vector<RepositoryFile> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code not_a_link;
    const std::string hash = fs::read_symlink(entry->path(), not_a_link).filename().string();
    const std::string path = entry->path().lexically_relative(snapshot).string();
    const std::optional<std::uint64_t> size = size_of_file(entry->path());
    if (size && is_hash(hash) && is_safe_path(path)) {
      files.push_back({.path = path, .size = *size, .hash = hash});
    }
  }
  return files;
}

bool is_intact(const fs::path& copy, const RepositoryFile& file) {
  try {
    if (size_of_file(copy) == file.size &&
        hash_file(copy, kind_of_hash(file.hash), file.name()) == file.hash) {
      return true;
    }
    log_warning("not using {}, the Hugging Face cache's copy of {}: it is corrupt", copy.string(),
                file.path);
  } catch (const Error& error) {
    log_warning("not using the Hugging Face cache's copy of {}: {}", file.path, error.what());
  }
  return false;
}

}  // namespace

std::optional<Repository> list_cached_repository(std::string_view id) {
  for (const fs::path& folder : cached_folders(id)) {
    const fs::path reference = folder / "refs" / "main";
    if (size_of_file(reference).value_or(kKiB) >= kKiB) {
      continue;
    }
    Repository repository = {.id = std::string(id),
                             .commit = std::string(ascii::trim(read_file(reference, kKiB))),
                             .is_offline = true};
    if (is_hash(repository.commit)) {
      repository.files = list_snapshot(folder / "snapshots" / repository.commit);
    }
    if (!repository.files.empty()) {
      return repository;
    }
  }
  return std::nullopt;
}

std::optional<fs::path> find_cached_file(const Repository& repository, const RepositoryFile& file) {
  for (const fs::path& folder : cached_folders(repository.id)) {
    fs::path copy = folder / "blobs" / file.hash;
    if (!size_of_file(copy)) {
      copy = folder / "snapshots" / repository.commit / file.path;
    }
    if (size_of_file(copy) && is_intact(copy, file)) {
      return copy;
    }
  }
  return std::nullopt;
}

}  // namespace rung
