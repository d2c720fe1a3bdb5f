// Reads with pread, on threads that sleep in it.
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "weights/experts/disk_reader.h"

namespace rung {
namespace {

// Reads of an expert's size fill an NVMe drive at this depth.
constexpr std::size_t kMostThreads = 12;

void read_whole(DiskRead& read) {
  ssize_t count = 0;
  do {
    count = pread(read.file->descriptor(), read.destination + read.bytes_read,
                  read.bytes - read.bytes_read, static_cast<off_t>(read.offset + read.bytes_read));
  } while (!add_read_result(read, count < 0 ? -errno : count));
}

class ThreadReader final : public DiskReader {
 public:
  std::string_view name() const override { return "threads"; }

  void start(const DiskRead& read) override {
    // Started as they are needed, so a model that stays in RAM has none.
    if (threads_.size() < kMostThreads && threads_.size() <= in_flight_) {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
    ++in_flight_;
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(read);
    has_waiting_.notify_one();
  }

  void collect(bool wait, std::vector<DiskRead>& finished) override {
    std::unique_lock lock(mutex_);
    if (wait && in_flight_ > 0) {
      has_finished_.wait(lock, [this] { return !finished_.empty(); });
    }
    in_flight_ -= finished_.size();
    finished.insert(finished.end(), finished_.begin(), finished_.end());
    finished_.clear();
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_waiting_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
      DiskRead read = waiting_.front();
      waiting_.pop_front();
      lock.unlock();
      read_whole(read);
      lock.lock();
      finished_.push_back(read);
      has_finished_.notify_one();
    }
  }

  std::size_t in_flight_ = 0;
  std::mutex mutex_;
  std::condition_variable_any has_waiting_;
  std::condition_variable has_finished_;
  std::deque<DiskRead> waiting_;
  std::vector<DiskRead> finished_;
  std::vector<std::jthread> threads_;  // last, so that they stop before the rest is destroyed
};

}  // namespace

std::unique_ptr<DiskReader> make_thread_reader() {
  return std::make_unique<ThreadReader>();
}

}  // namespace rung
