// The cores and memory that this process may really use, inside a container too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace rung {

/// What control groups (version 1 or 2) allow, at the tightest level above this process.
struct ContainerLimits {
  std::optional<double> cpus;
  /// The memory limit, less what the group holds and cannot drop.
  std::optional<std::uint64_t> free_memory_bytes;
};

/// `root` holds `proc` and `sys`; tests pass a folder of their own.
ContainerLimits read_container_limits(const std::filesystem::path& root = "/");

/// Physical cores in the affinity mask, capped by the container's CPU quota. Two threads on one
/// core share its vector units, so they count once.
int usable_cores();

/// Memory that can be taken without swapping or passing the container's limit.
std::uint64_t available_memory_bytes();

std::uint64_t peak_resident_bytes();

}  // namespace rung
