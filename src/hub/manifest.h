// The record of one stored model, and its form on disk.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rung {

inline constexpr int kManifestVersion = 1;

struct StoredFile {
  /// From the manifest's folder.
  std::string path;
  std::uint64_t size = 0;
  std::string hash;
  /// The file's stamp when its hash was last seen to be right.
  std::string stamp;
};

struct Manifest {
  /// "owner/repo", or the absolute path of a folder.
  std::string source;
  std::string quant;
  /// Another name for `quant`: the GGUF's path in its repository. Empty for a conversion.
  std::string file_stem;
  /// Whether `source` with no quant means this model.
  bool is_default = false;
  /// Empty for a folder.
  std::string commit;
  /// A hash that changes when the files that the model was made from change.
  std::string fingerprint;
  /// Seconds since 1970.
  std::int64_t stored_at = 0;
  /// A split model's parts, in order. Never empty.
  std::vector<StoredFile> files;

  std::string name() const { return source + ":" + quant; }
  std::uint64_t size_bytes() const;
};

/// Throws kUnsupported for a newer version and kBadFile for a damaged text, naming `origin`.
Manifest parse_manifest(std::string_view text, std::string_view origin);

std::string format_manifest(const Manifest& manifest);

}  // namespace rung
