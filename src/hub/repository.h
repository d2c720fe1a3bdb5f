// The files of a model repository at one commit.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rung {

struct RepositoryFile {
  /// Passes is_safe_path.
  std::string path;
  std::uint64_t size = 0;
  /// Passes is_hash. It is empty, and `size` unknown, until HubClient::identify has asked for it.
  std::string hash;

  /// The last part of `path`.
  std::string name() const { return path.substr(path.rfind('/') + 1); }
};

struct Repository {
  /// "owner/repo"
  std::string id;
  std::string commit;
  std::vector<RepositoryFile> files;
  /// The list is what the Hugging Face cache holds, and nothing can be downloaded.
  bool is_offline = false;
};

/// Whether `path` is printable, and stays inside any folder that it is joined to.
bool is_safe_path(std::string_view path);

const RepositoryFile* find_file(std::span<const RepositoryFile> files, std::string_view path);

/// A hash of the paths and contents of `files`, which a commit that changes only others keeps.
std::string fingerprint(std::span<const RepositoryFile> files);

}  // namespace rung
