// The server's settings, and how they are read from rung.yaml.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace rung {

/// The model name that leaves the choice to rung. No backend or role can take it.
inline constexpr std::string_view kAutoModel = "auto";

/// In place of a drafter: no speculation of any kind.
inline constexpr std::string_view kNoDrafter = "off";

enum class PrefixStore { kOff, kMemory, kDisk };

/// Reads "off", "memory" or "disk".
std::optional<PrefixStore> parse_prefix_store(std::string_view text);

struct PrefixCacheConfig {
  PrefixStore store = PrefixStore::kDisk;
  std::uint64_t disk_bytes = 10 * kGiB;
};

/// A model that runs in this process. Zero means not set.
struct BackendConfig {
  std::string name;
  std::string model;
  std::uint64_t memory_bytes = 0;
  int context = 0;
  bool quantise_kv = false;
  /// A MODEL, kNoDrafter, or empty for drafts that need no model.
  std::string drafter;
};

struct RoleConfig {
  std::string name;
  /// In order of preference, and never empty.
  std::vector<std::string> backends;
};

/// Its defaults are what `rung serve` does with no file.
struct Config {
  std::string host = "127.0.0.1";
  int port = 8150;
  /// Permits listening beyond loopback, where anyone who can reach the port may use the models.
  bool allow_unauthenticated = false;
  std::string region;
  /// Each is "*", or is spelled as a browser spells its Origin header.
  std::vector<std::string> cors_origins;
  /// Each is "*", or a host in lower case with no port.
  std::vector<std::string> allowed_hosts;
  /// Requests that may wait for each backend.
  int max_queued = 64;
  PrefixCacheConfig prefix_cache;
  std::vector<BackendConfig> backends;
  std::vector<RoleConfig> roles;
};

/// Throws kBadFile with the file, the line and the fix. `path` names the file in messages, and a
/// relative model path is looked for beside it.
Config parse_config(std::string_view text, const std::filesystem::path& path);

Config load_config(const std::filesystem::path& path);

}  // namespace rung
