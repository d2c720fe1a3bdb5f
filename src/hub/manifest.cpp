#include "hub/manifest.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "hub/checksum.h"
#include "hub/repository.h"

namespace rung {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredFile, path, size, hash, stamp)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, source, quant, file_stem, is_default, commit,
                                   fingerprint, stored_at, files)

std::uint64_t Manifest::size_bytes() const {
  std::uint64_t bytes = 0;
  for (const StoredFile& file : files) {
    bytes += file.size;
  }
  return bytes;
}

Manifest parse_manifest(std::string_view text, std::string_view origin) {
  const Json json = parse_json(text, origin, ErrorKind::kBadFile);
  const auto version = json.find("version");
  if (version == json.end() || !version->is_number_unsigned()) {
    fail(ErrorKind::kBadFile, "{} has no format version", origin);
  }
  if (version->get<std::uint64_t>() > kManifestVersion) {
    fail(ErrorKind::kUnsupported,
         "{} was written by a newer rung: its format version is {}, and this rung reads up to {}. "
         "Upgrade rung, or set RUNG_HOME to another folder.",
         origin, version->get<std::uint64_t>(), kManifestVersion);
  }
  Manifest manifest;
  try {
    json.get_to(manifest);
  } catch (const Json::exception&) {
    fail(ErrorKind::kBadFile, "{} lacks a field, or has one of the wrong type", origin);
  }
  const auto is_valid = [](const StoredFile& file) {
    return is_safe_path(file.path) && is_hash(file.hash);
  };
  if (manifest.files.empty() || !std::ranges::all_of(manifest.files, is_valid)) {
    fail(ErrorKind::kBadFile, "{} has no valid list of files", origin);
  }
  return manifest;
}

std::string format_manifest(const Manifest& manifest) {
  Json json = manifest;
  json["version"] = kManifestVersion;
  return dump_json(json, 2) + "\n";
}

}  // namespace rung
