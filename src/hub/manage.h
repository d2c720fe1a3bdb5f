// Adds models to the store and removes them, at the user's request.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "hub/store.h"

namespace rung {

struct PulledModel {
  enum class Outcome { kStored, kUpdated, kRepaired, kUnchanged };

  StoredModel model;
  Outcome outcome = Outcome::kStored;
};

/// Stores `model`. If it is stored already, hashes all of it, repairs it, and brings it up to date.
PulledModel pull_model(std::string_view model, ThreadPool& pool);

struct Removal {
  std::string description;
  std::uint64_t size_bytes = 0;
};

/// Removes a stored model or, if there is none, the unfinished download from its repository.
/// Throws if there is neither. A repository's last model takes such a download with it.
std::vector<Removal> remove_model(std::string_view model);

/// Removes the unfinished download alone. Throws if there is none.
std::vector<Removal> remove_unfinished_download(std::string_view model);

}  // namespace rung
