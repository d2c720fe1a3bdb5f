#include "hub/manage.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "hub/gguf_names.h"
#include "hub/install.h"
#include "hub/model_name.h"

namespace rung {
namespace {

using Kind = ModelName::Kind;

StoreSection section_to_remove_from(const ModelName& name) {
  if (name.kind == Kind::kFile) {
    fail(ErrorKind::kNotFound,
         "{} is a file, not the name of a stored model, and was left alone. `rung list` shows the "
         "names.",
         name.source);
  }
  return StoreSection(name);
}

bool has_download(const StoreSection& section) {
  return !folder_entries(section.work_folder()).empty();
}

Removal remove_download(const StoreSection& section) {
  const std::uint64_t bytes = size_of_tree(section.work_folder());
  remove_tree(section.work_folder());
  return {fmt::format("the unfinished download of {}", section.source()), bytes};
}

/// Empty if `typed` names none of the section's models.
std::string quant_to_remove(const StoreSection& section, std::string_view typed) {
  if (const std::optional<StoredModel> model = section.find(typed)) {
    return model->manifest.quant;
  }
  const std::vector<std::string> quants = section.quants();
  if (typed.empty()) {
    return quants.size() == 1 && !has_download(section) ? quants.front() : "";
  }
  const std::string damaged = normalise_quant(typed);
  return std::ranges::count(quants, damaged) > 0 ? damaged : "";
}

}  // namespace

PulledModel pull_model(std::string_view model, ThreadPool& pool) {
  const ModelName name = parse_model_name(model);
  if (name.kind == Kind::kMissingPath) {
    fail_on_missing_path(name);
  }
  if (name.kind == Kind::kFile) {
    fail(ErrorKind::kUsage, "{} is a file on this machine, which needs no pull. Give it to -m.",
         model);
  }
  const StoreSection section(name);
  const std::optional<FileLock> lock = section.lock();
  const std::optional<CheckedModel> stored = section.check(name.quant, CheckDepth::kAllFiles);
  if (stored && !stored->is_intact()) {
    log_warning("{} is corrupt: {}. Repairing it.", stored->model.manifest.name(), stored->damage);
  }

  PulledModel pulled = {.model = name.kind == Kind::kHub
                                     ? install_from_hub(section, name.quant, stored, pool)
                                     : install_from_folder(section, name.quant, stored, pool)};
  if (stored && !stored->is_intact()) {
    pulled.outcome = PulledModel::Outcome::kRepaired;
  } else if (stored) {
    const bool is_same = stored->model.manifest.fingerprint == pulled.model.manifest.fingerprint;
    pulled.outcome = is_same ? PulledModel::Outcome::kUnchanged : PulledModel::Outcome::kUpdated;
  }
  return pulled;
}

std::vector<Removal> remove_model(std::string_view model) {
  const ModelName name = parse_model_name(model);
  const StoreSection section = section_to_remove_from(name);
  const std::optional<FileLock> lock = section.lock();
  std::vector<Removal> removals;
  const std::string quant = quant_to_remove(section, name.quant);
  if (!quant.empty()) {
    removals.push_back({section.source() + ":" + quant, section.remove(quant)});
  }
  const std::vector<std::string> others = section.quants();
  if (has_download(section) && (quant.empty() || others.empty())) {
    removals.push_back(remove_download(section));
  }
  if (removals.empty()) {
    fail(ErrorKind::kNotFound, "{} is not in the store. {}", model,
         others.empty() ? "`rung list` shows what is."
                        : "Put one of these after the colon: " + ascii::join(others) + ".");
  }
  return removals;
}

std::vector<Removal> remove_unfinished_download(std::string_view model) {
  const StoreSection section = section_to_remove_from(parse_model_name(model));
  const std::optional<FileLock> lock = section.lock();
  if (!has_download(section)) {
    fail(ErrorKind::kNotFound, "{} has no unfinished download", section.source());
  }
  return {remove_download(section)};
}

}  // namespace rung
