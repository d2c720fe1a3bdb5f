#include "base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <thread>

#include <fmt/core.h>

#include "base/units.h"

namespace rung {
namespace {

using Path = std::filesystem::path;

/// The number after the word `key` in a file such as /proc/meminfo.
std::optional<std::uint64_t> read_field(const Path& path, std::string_view key) {
  std::ifstream file(path);
  std::uint64_t value = 0;
  for (std::string word; file >> word;) {
    if (word == key && file >> value) {
      return value;
    }
  }
  return std::nullopt;
}

/// Nothing for a missing file, and for the "max" and -1 that mean no limit.
std::optional<std::int64_t> read_number(const Path& path, int index = 0) {
  std::ifstream file(path);
  std::int64_t value = 0;
  for (int read = 0; read <= index; ++read) {
    if (!(file >> value) || value < 0) {
      return std::nullopt;
    }
  }
  return value;
}

template <typename T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void apply_group(const Path& group, bool is_version_2, ContainerLimits& limits) {
  const auto quota = read_number(group / (is_version_2 ? "cpu.max" : "cpu.cfs_quota_us"));
  const auto period =
      is_version_2 ? read_number(group / "cpu.max", 1) : read_number(group / "cpu.cfs_period_us");
  if (quota && period.value_or(0) > 0) {
    tighten(limits.cpus, static_cast<double>(*quota) / static_cast<double>(*period));
  }

  const auto limit = read_number(group / (is_version_2 ? "memory.max" : "memory.limit_in_bytes"));
  if (limit) {
    // The page cache is given back on demand, but files that live in memory (tmpfs) are not.
    const Path statistics = group / "memory.stat";
    const std::uint64_t held =
        read_field(statistics, is_version_2 ? "anon" : "total_rss").value_or(0) +
        read_field(statistics, is_version_2 ? "shmem" : "total_shmem").value_or(0);
    const auto allowed = static_cast<std::uint64_t>(*limit);
    tighten(limits.free_memory_bytes, allowed - std::min(allowed, held));
  }
}

int physical_cores_in_affinity_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) {
    return static_cast<int>(std::thread::hardware_concurrency());
  }
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) {
      std::string siblings = std::to_string(cpu);
      std::ifstream(
          fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
          siblings;
      cores.insert(siblings);
    }
  }
  return static_cast<int>(cores.size());
}

}  // namespace

ContainerLimits read_container_limits(const Path& root) {
  ContainerLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is "id:controllers:path", and version 2 names no controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    // A container may see its own group at the top, or the whole tree. Walking down covers both.
    Path group = root / "sys/fs/cgroup" / controllers;
    apply_group(group, controllers.empty(), limits);
    for (const Path& step : Path(path).relative_path()) {
      group /= step;
      apply_group(group, controllers.empty(), limits);
    }
  }
  return limits;
}

int usable_cores() {
  int cores = physical_cores_in_affinity_mask();
  if (const std::optional<double> quota = read_container_limits().cpus) {
    // Rounded down: one throttled thread stalls all the others at the next barrier.
    cores = std::min(cores, static_cast<int>(*quota));
  }
  return std::max(cores, 1);
}

std::uint64_t available_memory_bytes() {
  const std::uint64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const std::optional<std::uint64_t> free_kib = read_field("/proc/meminfo", "MemAvailable:");
  const std::uint64_t available = free_kib ? *free_kib * kKiB : installed;
  return std::min(available, read_container_limits().free_memory_bytes.value_or(available));
}

std::uint64_t peak_resident_bytes() {
  // getrusage would report the parent's peak if that was higher before exec.
  return read_field("/proc/self/status", "VmHWM:").value_or(0) * kKiB;
}

}  // namespace rung
