#include "weights/experts/disk_reader.h"

#include <cerrno>

namespace rung {

std::unique_ptr<DiskReader> make_disk_reader(ReadMethod method) {
  std::unique_ptr<DiskReader> reader = method == ReadMethod::kUring ? make_uring_reader() : nullptr;
  return reader ? std::move(reader) : make_thread_reader();
}

bool add_read_result(DiskRead& read, std::int64_t result) {
  // io_uring cancels the reads of a thread that exits, and a model may move between threads.
  if (result == -EINTR || result == -EAGAIN || result == -ECANCELED) {
    return false;
  }
  if (result < 0) {
    read.error = static_cast<int>(-result);
    return true;
  }
  read.bytes_read += result;
  // A direct read ends off a boundary only where the file does, and could not go on from there.
  const bool is_at_end = result == 0 || (read.file->is_direct() && result % 512 != 0);
  return is_at_end || read.bytes_read == read.bytes;
}

}  // namespace rung
