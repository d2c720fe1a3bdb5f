#include "hub/store.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "hub/checksum.h"
#include "hub/gguf_names.h"
#include "hub/settings.h"

namespace rung {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kManifestFile = "manifest.json";
constexpr std::string_view kModelsFolder = "models";
constexpr std::string_view kDownloadsFolder = "downloads";
/// Stands for a slash in a folder's name. The hub allows it in no repository's name.
constexpr std::string_view kSeparator = "--";
constexpr std::size_t kShortHashDigits = 16;

/// Nothing if there is no manifest. Throws if there is one that cannot be read.
std::optional<StoredModel> read_model(const fs::path& folder) {
  const fs::path path = folder / kManifestFile;
  if (!size_of_file(path)) {
    return std::nullopt;
  }
  return StoredModel{parse_manifest(read_file(path, 16 * kMiB), path.string()), folder};
}

/// A damaged manifest vouches for nothing, so its model counts as absent and is stored again.
std::optional<StoredModel> read_model_if_whole(const fs::path& folder) {
  try {
    return read_model(folder);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadFile) {
      throw;
    }
    log_debug("{}", error.what());
    return std::nullopt;
  }
}

void save_manifest(const StoredModel& model) {
  write_file(model.folder / kManifestFile, format_manifest(model.manifest));
}

/// Empty if the file is intact.
std::string describe_damage(const fs::path& path, const StoredFile& file) {
  const std::optional<std::uint64_t> size = size_of_file(path);
  if (!size) {
    return fmt::format("{} is missing", path.string());
  }
  if (*size != file.size) {
    return fmt::format("{} has {} bytes and should have {}", path.string(), format_count(*size),
                       format_count(file.size));
  }
  if (hash_file(path, kind_of_hash(file.hash), path.filename().string()) != file.hash) {
    return fmt::format("{} does not match its checksum", path.string());
  }
  return {};
}

bool is_plain_quant(std::string_view quant) {
  constexpr std::size_t kMaxLength = 64;
  const auto is_plain = [](char letter) {
    return ascii::is_letter_or_digit(letter) || letter == '_';
  };
  return !quant.empty() && quant.size() <= kMaxLength && std::ranges::all_of(quant, is_plain);
}

}  // namespace

bool StoredModel::is_untouched() const {
  return std::ranges::all_of(manifest.files, [this](const StoredFile& file) {
    return !file.stamp.empty() && file_stamp(folder / file.path) == file.stamp;
  });
}

CheckedModel check_model(StoredModel model, CheckDepth depth) {
  CheckedModel checked = {.model = std::move(model)};
  std::vector<StoredFile>& files = checked.model.manifest.files;
  for (std::size_t index = 0; index < files.size(); ++index) {
    StoredFile& file = files[index];
    const fs::path path = checked.model.folder / file.path;
    // Taken before hashing, so that a write meanwhile is noticed next time.
    const std::string stamp = file_stamp(path);
    if (depth == CheckDepth::kTouchedFiles && !stamp.empty() && stamp == file.stamp) {
      continue;
    }
    const std::string damage = describe_damage(path, file);
    file.stamp = damage.empty() ? stamp : "";
    if (!damage.empty()) {
      checked.damage = checked.is_intact() ? damage : checked.damage;
      checked.damaged_files.push_back(index);
    }
  }
  return checked;
}

StoreSection::StoreSection(const ModelName& name) : root_(store_folder()), source_(name.source) {
  if (name.kind == ModelName::Kind::kHub) {
    key_ = ascii::lower(source_).replace(source_.find('/'), 1, kSeparator);
    return;
  }
  std::error_code unreadable;
  const fs::path absolute = fs::absolute(source_);
  const fs::path real = fs::weakly_canonical(absolute, unreadable);
  source_ = ((unreadable ? absolute : real) / "").parent_path().string();
  key_ = "folder-" + sha256(source_).substr(0, kShortHashDigits);
}

fs::path StoreSection::work_folder() const {
  return root_ / kDownloadsFolder / key_;
}

fs::path StoreSection::models_folder() const {
  return root_ / kModelsFolder / key_;
}

/// A quant may be a file's path in its repository, which could hold anything.
fs::path StoreSection::folder_of(std::string_view quant) const {
  return models_folder() / (is_plain_quant(quant)
                                ? std::string(quant)
                                : "file_" + sha256(quant).substr(0, kShortHashDigits));
}

std::optional<FileLock> StoreSection::lock() const {
  if (access(root_.c_str(), W_OK) != 0 && (errno == EROFS || errno == EACCES)) {
    return std::nullopt;
  }
  make_folder(root_ / "locks");
  return FileLock(root_ / "locks" / key_, source_);
}

std::optional<StoredModel> StoreSection::find(std::string_view quant) const {
  const std::string wanted = normalise_quant(quant);
  if (std::optional<StoredModel> model = read_model_if_whole(folder_of(wanted))) {
    return model;
  }
  for (const fs::path& folder : folder_entries(models_folder())) {
    std::optional<StoredModel> model = read_model_if_whole(folder);
    if (model &&
        (wanted.empty() ? model->manifest.is_default : model->manifest.file_stem == wanted)) {
      return model;
    }
  }
  return std::nullopt;
}

std::optional<CheckedModel> StoreSection::check(std::string_view quant, CheckDepth depth) const {
  const std::optional<StoredModel> model = find(quant);
  if (!model) {
    return std::nullopt;
  }
  CheckedModel checked = check_model(*model, depth);
  if (!std::ranges::equal(model->manifest.files, checked.model.manifest.files, {},
                          &StoredFile::stamp, &StoredFile::stamp)) {
    try {
      save_manifest(checked.model);
    } catch (const Error& error) {
      log_debug("{}", error.what());  // a full or read-only disk must not stop a model from loading
    }
  }
  return checked;
}

std::vector<std::string> StoreSection::quants() const {
  std::vector<std::string> names;
  for (const fs::path& folder : folder_entries(models_folder())) {
    const std::optional<StoredModel> model = read_model_if_whole(folder);
    names.push_back(model ? model->manifest.quant : folder.filename().string());
  }
  return names;
}

StoredModel StoreSection::install(Manifest manifest, const std::vector<NewFile>& files) const {
  const fs::path generation = manifest.fingerprint.substr(0, kShortHashDigits);
  const fs::path folder = folder_of(manifest.quant);
  StoredModel model = {std::move(manifest), folder};
  model.manifest.source = source_;
  model.manifest.stored_at = std::time(nullptr);
  try {
    make_folder(folder / generation);
    for (const NewFile& file : files) {
      const fs::path path = generation / file.name;
      if (!file.staged.empty()) {
        move_file(file.staged, folder / path);
      }
      model.manifest.files.push_back({path, file.size, file.hash, file_stamp(folder / path)});
    }
    save_manifest(model);
  } catch (const Error&) {
    // Put the downloads back where the next try looks for them.
    for (const NewFile& file : files) {
      std::error_code was_not_moved;
      if (!file.staged.empty() && !fs::exists(file.staged, was_not_moved)) {
        fs::rename(folder / generation / file.name, file.staged, was_not_moved);
      }
    }
    for (const fs::path& made : {folder / generation, folder, models_folder()}) {
      remove_if_empty(made);
    }
    throw;
  }
  for (const fs::path& entry : folder_entries(folder)) {
    if (entry.filename() != generation && entry.filename() != kManifestFile) {
      remove_tree(entry);
    }
  }
  return model;
}

std::uint64_t StoreSection::remove(std::string_view quant) const {
  const fs::path folder = folder_of(quant);
  const std::uint64_t bytes = size_of_tree(folder);
  remove_tree(folder / kManifestFile);  // first, so that a crash leaves no half of a model
  remove_tree(folder);
  remove_if_empty(models_folder());
  return bytes;
}

std::vector<StoredModel> list_stored_models() {
  std::vector<StoredModel> models;
  for (const fs::path& section : folder_entries(store_folder() / kModelsFolder)) {
    for (const fs::path& folder : folder_entries(section)) {
      try {
        if (std::optional<StoredModel> model = read_model(folder)) {
          models.push_back(std::move(*model));
        }
      } catch (const Error& error) {
        const bool is_damaged = error.kind() == ErrorKind::kBadFile;
        log_warning("{}{}", error.what(),
                    is_damaged ? ". Pull that model again to repair it." : "");
      }
    }
  }
  std::ranges::sort(models, {},
                    [](const StoredModel& model) { return ascii::lower(model.manifest.name()); });
  return models;
}

std::vector<UnfinishedDownload> list_unfinished_downloads() {
  std::vector<UnfinishedDownload> downloads;
  for (const fs::path& folder : folder_entries(store_folder() / kDownloadsFolder)) {
    std::string source = folder.filename().string();
    const std::size_t separator = source.find(kSeparator);
    const std::uint64_t bytes = size_of_tree(folder);
    if (separator != std::string::npos && bytes > 0) {
      downloads.push_back({source.replace(separator, kSeparator.size(), "/"), bytes});
    }
  }
  return downloads;
}

}  // namespace rung
