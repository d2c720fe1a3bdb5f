// Puts a model into the store, by download or by conversion. The caller holds the section's lock.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/thread_pool.h"
#include "hub/store.h"

namespace rung {

/// Stores the repository's current version of `quant`, and keeps what it can of `stored`. If that
/// is intact, a hub that is out of reach is only a warning.
StoredModel install_from_hub(const StoreSection& section, std::string_view quant,
                             const std::optional<CheckedModel>& stored, ThreadPool& pool);

/// Converts the section's folder, unless `stored` is intact and was made from the same files.
StoredModel install_from_folder(const StoreSection& section, std::string_view quant,
                                const std::optional<CheckedModel>& stored, ThreadPool& pool);

/// Changes when any file that a conversion would read changes. Throws if the folder is no model.
std::string folder_fingerprint(const std::filesystem::path& folder);

}  // namespace rung
