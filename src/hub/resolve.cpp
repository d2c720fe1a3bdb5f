#include "hub/resolve.h"

#include "base/error.h"
#include "base/log.h"
#include "hub/install.h"
#include "hub/model_name.h"
#include "hub/selection.h"
#include "hub/store.h"

namespace rung {
namespace {

namespace fs = std::filesystem;

using Kind = ModelName::Kind;

/// The usual start: no lock, no hashing and no network.
std::optional<StoredModel> find_ready(const StoreSection& section, const ModelName& name) {
  std::optional<StoredModel> model = section.find(name.quant);
  const bool is_ready = model && model->is_untouched() &&
                        (name.kind != Kind::kFolder ||
                         model->manifest.fingerprint == folder_fingerprint(section.source()));
  return is_ready ? model : std::nullopt;
}

StoredModel check_or_install(const StoreSection& section, const ModelName& name, ThreadPool& pool) {
  const std::optional<FileLock> lock = section.lock();
  const std::optional<CheckedModel> stored = section.check(name.quant, CheckDepth::kTouchedFiles);
  if (name.kind == Kind::kFolder) {
    if (stored && !stored->is_intact()) {
      log_warning("{} is corrupt: {}. Converting it again.", stored->model.manifest.name(),
                  stored->damage);
    }
    return install_from_folder(section, name.quant, stored, pool);
  }
  if (stored && stored->is_intact()) {
    return stored->model;
  }
  if (name.kind == Kind::kMissingPath) {
    fail_on_missing_path(name);
  }
  // A repair may be a download of many gigabytes, so it waits until the user asks for it.
  if (stored) {
    const std::string stored_name = stored->model.manifest.name();
    fail(ErrorKind::kBadFile, "{} is corrupt: {}.\nRun `rung pull {}` to repair it.", stored_name,
         stored->damage, stored_name);
  }
  return install_from_hub(section, name.quant, std::nullopt, pool);
}

}  // namespace

std::string folder_name(const fs::path& folder) {
  return (fs::absolute(folder) / "").lexically_normal().parent_path().filename().string();
}

ResolvedModel resolve_model(std::string_view model, ThreadPool& pool) {
  const ModelName name = parse_model_name(model);
  if (name.kind == Kind::kFile) {
    const fs::path path = name.source;
    if (is_safetensors(path.filename().string())) {
      fail(ErrorKind::kUsage,
           "{} holds only weights. Give its folder, which has the tokenizer too.", model);
    }
    return {.name = path.stem().string(), .path = path};
  }

  const StoreSection section(name);
  if (name.kind == Kind::kMissingPath) {
    if (!section.find(name.quant)) {
      fail_on_missing_path(name);
    }
    log_warning("{} is gone; using the conversion of it that is in the store", name.source);
  }
  const std::optional<StoredModel> ready = find_ready(section, name);
  return {.name = name.kind == Kind::kHub ? std::string(model) : folder_name(name.source),
          .path = ready ? ready->path() : check_or_install(section, name, pool).path()};
}

}  // namespace rung
