// Brings a repository's files to this machine, from the Hugging Face cache or else from the hub.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hub/hub_client.h"
#include "hub/repository.h"
#include "weights/byte_source.h"

namespace rung {

class PartialFile;

struct FetchedFile {
  /// Its hash has been checked.
  std::filesystem::path path;
  /// It belongs to the Hugging Face cache, so it must be neither moved nor changed.
  bool is_cached = false;
};

/// All its files come from one commit. The caller holds the repository's lock in the store.
class Fetcher {
 public:
  enum class Fallback { kNone, kHuggingFaceCache };

  /// Lists the repository. `fallback` is what to list if the hub is out of reach; with nothing to
  /// list, throws TransportError. Downloads go to `work_folder`.
  Fetcher(const std::string& id, std::filesystem::path work_folder, Fallback fallback);
  Fetcher(const Fetcher&) = delete;
  Fetcher& operator=(const Fetcher&) = delete;
  ~Fetcher();

  const Repository& repository() const { return repository_; }
  const std::filesystem::path& work_folder() const { return work_folder_; }

  /// Fills in the hashes and sizes that the listing left out. The calls below need them.
  void identify(std::span<RepositoryFile> files);

  /// One result for each file. Downloads nothing unless the disk has room for it all, and for
  /// `extra_bytes` more.
  std::vector<FetchedFile> fetch(std::span<const RepositoryFile> files, std::uint64_t extra_bytes);

  /// Fetches one small file, with no progress bar, and reads it.
  std::string read(const RepositoryFile& file);

  /// For parsing a header: keeps in memory as much of the file's start as has been read, and
  /// fetches more on demand. No hash can check a part of a file. It must not outlive this object.
  ByteSource open_start(const RepositoryFile& file);

  /// Deletes the downloads of these files.
  void discard(std::span<const RepositoryFile> files) const;

 private:
  class Progress;

  std::filesystem::path partial_path(const RepositoryFile& file) const;
  std::optional<std::filesystem::path> find_cached(const RepositoryFile& file) const;
  void drop_stale_downloads(std::span<const RepositoryFile> wanted) const;
  void download(const RepositoryFile& file, Progress& progress);
  void receive(const RepositoryFile& file, PartialFile& partial, Progress& progress);
  void extend_start(const RepositoryFile& file, std::uint64_t end, std::string& start);

  std::filesystem::path work_folder_;
  std::optional<HubClient> hub_;
  Repository repository_;
};

}  // namespace rung
