// The model store on disk.
//
//   models/<source>/<quant>/manifest.json          written last: a model exists once this does
//   models/<source>/<quant>/<fingerprint>/*.gguf   so an update never touches the files in use
//   downloads/<source>/                            work in progress
//   locks/<source>
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/disk.h"
#include "hub/manifest.h"
#include "hub/model_name.h"

namespace rung {

struct StoredModel {
  Manifest manifest;
  /// The folder of the manifest.
  std::filesystem::path folder;

  /// The GGUF file, or its first part.
  std::filesystem::path path() const { return folder / manifest.files.front().path; }

  /// Whether no file has been written to since its hash was checked. It reads none of them.
  bool is_untouched() const;
};

enum class CheckDepth { kTouchedFiles, kAllFiles };

struct CheckedModel {
  /// The stamps of its intact files are renewed, and the others are cleared.
  StoredModel model;
  /// Indices into the manifest's files.
  std::vector<std::size_t> damaged_files;
  /// What is wrong with the first of them.
  std::string damage;

  bool is_intact() const { return damaged_files.empty(); }
};

/// Hashes a model's files. It writes nothing.
CheckedModel check_model(StoredModel model, CheckDepth depth);

/// A file that is ready to become part of a stored model.
struct NewFile {
  /// Where it is now, in the work folder. Empty if it is in its place already.
  std::filesystem::path staged;
  std::string name;
  std::uint64_t size = 0;
  std::string hash;
};

/// All that the store holds from one repository or local folder. Hold `lock` to change any of it.
class StoreSection {
 public:
  explicit StoreSection(const ModelName& name);

  /// "owner/repo", or the folder's absolute path.
  const std::string& source() const { return source_; }
  std::filesystem::path work_folder() const;

  /// Nothing for a read-only store, which no one can be changing through this path.
  std::optional<FileLock> lock() const;

  /// An empty `quant` finds the default. Throws if a newer rung stored it.
  std::optional<StoredModel> find(std::string_view quant) const;

  /// Finds and hashes a model, and records the result so that the next start need not.
  std::optional<CheckedModel> check(std::string_view quant, CheckDepth depth) const;

  /// The quants that have a folder here, even those whose manifest is damaged.
  std::vector<std::string> quants() const;

  /// Moves `files` in and records them, in place of any older model of that quant.
  StoredModel install(Manifest manifest, const std::vector<NewFile>& files) const;

  /// Returns the bytes that it held.
  std::uint64_t remove(std::string_view quant) const;

 private:
  std::filesystem::path models_folder() const;
  std::filesystem::path folder_of(std::string_view quant) const;

  std::filesystem::path root_;
  std::string source_;
  std::string key_;
};

struct UnfinishedDownload {
  /// "owner/repo", in lower case.
  std::string source;
  std::uint64_t size_bytes = 0;
};

/// Sorted by name. A model that cannot be read gets a warning and is left out.
std::vector<StoredModel> list_stored_models();

std::vector<UnfinishedDownload> list_unfinished_downloads();

}  // namespace rung
