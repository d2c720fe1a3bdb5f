// From what the user typed as MODEL to a GGUF file on this machine.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/thread_pool.h"

namespace rung {

struct ResolvedModel {
  /// The id that the API shows.
  std::string name;
  /// The file, or the first part of a split one.
  std::filesystem::path path;
};

/// `model` is a .gguf file, a Hugging Face folder, or `owner/repo[:quant]`. Downloads and converts
/// whatever the store lacks, with progress on standard error. A stored model needs no network.
ResolvedModel resolve_model(std::string_view model, ThreadPool& pool);

}  // namespace rung
