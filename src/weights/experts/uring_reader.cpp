// Reads through io_uring, which needs no thread of its own.
#include <liburing.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <numeric>

#include "base/error.h"
#include "base/units.h"
#include "weights/experts/disk_reader.h"

namespace rung {
namespace {

class UringReader final : public DiskReader {
 public:
  UringReader() : free_places_(kMostInFlight) {
    std::iota(free_places_.begin(), free_places_.end(), 0);
    is_open_ = io_uring_queue_init(kMostInFlight, &ring_, 0) == 0;
  }

  ~UringReader() override {
    std::vector<DiskRead> finished;
    while (has_reads()) {
      collect(true, finished);
    }
    if (is_open_) {
      io_uring_queue_exit(&ring_);
    }
  }

  /// Plain reads came with Linux 5.6, and so did this feature flag.
  bool is_usable() const { return is_open_ && (ring_.features & IORING_FEAT_RW_CUR_POS) != 0; }

  std::string_view name() const override { return "io_uring"; }

  void start(const DiskRead& read) override {
    RUNG_CHECK(!free_places_.empty());
    const std::size_t place = free_places_.back();
    free_places_.pop_back();
    reads_[place] = read;
    queue_rest(place);
  }

  void collect(bool wait, std::vector<DiskRead>& finished) override {
    const std::size_t before = finished.size();
    take_completions(finished);
    // It sleeps and does not spin: under a hypervisor, the disk itself needs the core.
    while (wait && finished.size() == before && has_reads()) {
      io_uring_submit_and_wait(&ring_, 1);
      take_completions(finished);
    }
  }

 private:
  bool has_reads() const { return free_places_.size() < kMostInFlight; }

  void queue_rest(std::size_t place) {
    const DiskRead& read = reads_[place];
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    RUNG_CHECK(entry != nullptr);
    const std::size_t bytes = std::min<std::size_t>(read.bytes - read.bytes_read, kGiB);
    io_uring_prep_read(entry, read.file->descriptor(), read.destination + read.bytes_read, bytes,
                       read.offset + read.bytes_read);
    io_uring_sqe_set_data64(entry, place);
  }

  void take_completions(std::vector<DiskRead>& finished) {
    // Entries that the kernel has no room for stay queued, for the next call.
    if (io_uring_sq_ready(&ring_) > 0) {
      io_uring_submit(&ring_);
    }
    io_uring_cqe* completion = nullptr;
    while (io_uring_peek_cqe(&ring_, &completion) == 0) {
      const std::size_t place = io_uring_cqe_get_data64(completion);
      const int result = completion->res;
      io_uring_cqe_seen(&ring_, completion);
      if (add_read_result(reads_[place], result)) {
        finished.push_back(reads_[place]);
        free_places_.push_back(place);
      } else {
        queue_rest(place);
      }
    }
  }

  io_uring ring_ = {};
  bool is_open_ = false;
  std::array<DiskRead, kMostInFlight> reads_;
  std::vector<std::size_t> free_places_;
};

}  // namespace

std::unique_ptr<DiskReader> make_uring_reader() {
  auto reader = std::make_unique<UringReader>();
  return reader->is_usable() ? std::move(reader) : nullptr;
}

}  // namespace rung
