// The memory budget, and the buffers that are charged to it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace rung {

/// Counts every large allocation against one limit, so that running out is an error with a cause
/// and not a kill by the kernel. It must outlive its buffers. Thread-safe.
class MemoryBudget {
 public:
  /// Zero means the memory that is free now. A budget may be a share of a `parent`, which is then
  /// charged too.
  explicit MemoryBudget(std::uint64_t limit_bytes = 0, MemoryBudget* parent = nullptr);

  std::uint64_t limit_bytes() const { return limit_bytes_; }
  std::uint64_t used_bytes() const { return used_bytes_; }
  std::uint64_t free_bytes() const;

  /// Throws kOutOfMemory, naming `purpose`, unless `bytes` more would fit.
  void require(std::uint64_t bytes, std::string_view purpose) const;

  /// The same, and counts them until `release`.
  void charge(std::uint64_t bytes, std::string_view purpose);
  void release(std::uint64_t bytes);

 private:
  [[noreturn]] void fail_to_fit(std::uint64_t bytes, std::string_view purpose) const;

  bool is_set_by_user_;
  std::uint64_t limit_bytes_;
  MemoryBudget* parent_;
  std::atomic<std::uint64_t> used_bytes_ = 0;
};

/// Zeroed, page-aligned memory, on huge pages where it is large enough and the kernel has them.
class Buffer {
 public:
  Buffer() = default;
  Buffer(MemoryBudget& budget, std::size_t bytes, std::string_view purpose);
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  MemoryBudget* budget_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace rung
