// From what the user typed as MODEL to a GGUF file on this machine.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/thread_pool.h"

namespace rung {

struct ResolvedModel {
  /// The id that the API shows: a hub model's name as typed, a file's stem or a folder's name.
  std::string name;
  /// The file, or the first part of a split one.
  std::filesystem::path path;
};

/// The name of a folder's model, however the path is spelled.
std::string folder_name(const std::filesystem::path& folder);

/// `model` is a .gguf file, a Hugging Face folder, or `owner/repo[:quant]`. Downloads and converts
/// whatever the store lacks, with progress on standard error. A stored model needs no network.
/// One that has been written to since it was stored is hashed again, and refused if it is corrupt.
ResolvedModel resolve_model(std::string_view model, ThreadPool& pool);

}  // namespace rung
