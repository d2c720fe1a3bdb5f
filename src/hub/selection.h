// Chooses the files of a repository that make the model which the user asked for.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hub/repository.h"

namespace rung {

inline constexpr std::string_view kConfigFile = "config.json";
inline constexpr std::string_view kShardIndexFile = "model.safetensors.index.json";
inline constexpr std::string_view kTemplateFolder = "additional_chat_templates";

struct Selection {
  /// The name after the colon, in lower case.
  std::string quant;
  /// The GGUF's path without its extension, which also names it after the colon.
  std::string file_stem;
  /// Whether a name with no colon means this.
  bool is_default = false;
  bool needs_conversion = false;
  /// A GGUF's parts in order, or what a conversion may read.
  std::vector<RepositoryFile> files;
};

/// A ready GGUF wins over a conversion. An empty `quant` asks for the default. Throws, with the
/// choices that exist, if there is no such model.
Selection select_files(const Repository& repository, std::string_view quant);

/// What a conversion may read. Throws if there are no safetensors or no config.
std::vector<RepositoryFile> select_safetensors(const Repository& repository);

/// Whether a conversion may read the file at this path in a model's folder.
bool is_conversion_input(std::string_view path);

bool is_safetensors(std::string_view path);

}  // namespace rung
