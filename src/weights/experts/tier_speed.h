// Measures how soon, and how fast, the disk under a file delivers it.
#pragma once

#include <cstdint>

#include "base/memory.h"
#include "weights/experts/disk_reader.h"

namespace rung {

struct TierSpeed {
  double latency_seconds = 0;
  double bytes_per_second = 0;

  double seconds_for(double bytes) const { return latency_seconds + bytes / bytes_per_second; }
};

/// Reads about `bytes` from scattered places, many at once, into `space`. `reader` must be idle.
/// Throws kIo if a read fails.
TierSpeed measure_tier(DiskReader& reader, const DirectFile& file, const Buffer& space,
                       std::uint64_t bytes);

}  // namespace rung
