// Finds files that Hugging Face's own tools have downloaded. Nothing here writes to their cache.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "hub/repository.h"

namespace rung {

/// The files of the main branch that the cache holds, for use without a network.
std::optional<Repository> list_cached_repository(std::string_view id);

/// The cache's copy of `file`, if it has one whose hash is right.
std::optional<std::filesystem::path> find_cached_file(const Repository& repository,
                                                      const RepositoryFile& file);

}  // namespace rung
