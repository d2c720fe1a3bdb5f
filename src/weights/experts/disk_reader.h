// Keeps many reads in flight for one caller: through io_uring, or a pool of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "weights/experts/direct_file.h"

namespace rung {

/// Offset, destination and bytes are multiples of kReadAlignment.
struct DiskRead {
  const DirectFile* file = nullptr;
  std::uint64_t offset = 0;
  std::byte* destination = nullptr;
  std::size_t bytes = 0;
  /// The caller's own.
  std::uint64_t tag = 0;
  /// Once it has finished: the errno, or zero and how much arrived before the file ended.
  int error = 0;
  std::size_t bytes_read = 0;
};

/// Destroying it waits for its reads, since they write into the caller's memory.
class DiskReader {
 public:
  static constexpr int kMostInFlight = 96;

  virtual ~DiskReader() = default;

  virtual std::string_view name() const = 0;

  /// The read may not begin until `collect`, so that several share a system call.
  virtual void start(const DiskRead& read) = 0;

  /// Adds the reads that have ended. With `wait`, and some in flight, there is at least one.
  virtual void collect(bool wait, std::vector<DiskRead>& finished) = 0;
};

std::unique_ptr<DiskReader> make_disk_reader(ReadMethod method);

/// Null where io_uring is refused, as it is in Docker.
std::unique_ptr<DiskReader> make_uring_reader();
std::unique_ptr<DiskReader> make_thread_reader();

/// Takes in the result of one system call: a count, or a negated errno. Returns whether the read
/// has ended; if not, the rest of it should be asked for.
bool add_read_result(DiskRead& read, std::int64_t result);

}  // namespace rung
