// Tells what kind of thing the user typed as MODEL.
#pragma once

#include <string>
#include <string_view>

namespace rung {

struct ModelName {
  enum class Kind {
    kFile,
    kFolder,
    kMissingPath,  // it can only be a path, and nothing is there
    kHub,
  };

  Kind kind = Kind::kHub;
  /// The path, or "owner/repo".
  std::string source;
  /// What follows the colon, as typed. Empty asks for the default.
  std::string quant;
};

/// What exists on disk wins over the hub. Throws kUsage for an empty name or quant.
ModelName parse_model_name(std::string_view text);

/// Throws the error for a name of the kind kMissingPath.
[[noreturn]] void fail_on_missing_path(const ModelName& name);

/// Whether `text` is an "owner/repo" by the hub's rules.
bool is_repository_id(std::string_view text);

}  // namespace rung
