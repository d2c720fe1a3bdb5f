#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"

namespace rung {
namespace {

constexpr std::size_t kHugePageBytes = 2 * kMiB;

/// Maps more than is needed and trims it, since only aligned ranges get huge pages.
std::byte* map_aligned(std::size_t bytes) {
  const std::size_t length = round_up<std::size_t>(bytes, sysconf(_SC_PAGESIZE));
  const std::size_t slack = bytes >= kHugePageBytes ? kHugePageBytes : 0;
  void* mapped =
      mmap(nullptr, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    return nullptr;
  }
  auto* start = static_cast<std::byte*>(mapped);
  if (slack > 0) {
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    const std::size_t before = round_up<std::uintptr_t>(address, kHugePageBytes) - address;
    if (before > 0) {
      munmap(start, before);
    }
    start += before;
    munmap(start + length, slack - before);
    madvise(start, length, MADV_HUGEPAGE);
  }
  return start;
}

}  // namespace

MemoryBudget::MemoryBudget(std::uint64_t limit_bytes, MemoryBudget* parent)
    : is_set_by_user_(limit_bytes > 0),
      limit_bytes_(is_set_by_user_ ? limit_bytes : available_memory_bytes()),
      parent_(parent) {}

std::uint64_t MemoryBudget::free_bytes() const {
  const std::uint64_t own = limit_bytes_ - used_bytes_;
  return parent_ != nullptr ? std::min(own, parent_->free_bytes()) : own;
}

void MemoryBudget::require(std::uint64_t bytes, std::string_view purpose) const {
  if (bytes > limit_bytes_ - used_bytes_) {
    fail_to_fit(bytes, purpose);
  }
  if (parent_ != nullptr) {
    parent_->require(bytes, purpose);
  }
}

void MemoryBudget::charge(std::uint64_t bytes, std::string_view purpose) {
  std::uint64_t used = used_bytes_;
  do {
    if (bytes > limit_bytes_ - used) {
      fail_to_fit(bytes, purpose);
    }
  } while (!used_bytes_.compare_exchange_weak(used, used + bytes));
  if (parent_ != nullptr) {
    try {
      parent_->charge(bytes, purpose);
    } catch (const Error&) {
      used_bytes_ -= bytes;
      throw;
    }
  }
}

void MemoryBudget::release(std::uint64_t bytes) {
  used_bytes_ -= bytes;
  if (parent_ != nullptr) {
    parent_->release(bytes);
  }
}

void MemoryBudget::fail_to_fit(std::uint64_t bytes, std::string_view purpose) const {
  const std::string needed = format_bytes(used_bytes_ + bytes);
  if (is_set_by_user_) {
    fail(ErrorKind::kOutOfMemory,
         "not enough memory for {}: {} is needed in all, but the budget is {}. Raise --memory, or "
         "use a smaller model or quantisation.",
         purpose, needed, format_bytes(limit_bytes_));
  }
  fail(ErrorKind::kOutOfMemory,
       "not enough memory for {}: {} is needed in all, but only {} is free. Close other programs, "
       "or use a smaller model or quantisation.",
       purpose, needed, format_bytes(limit_bytes_));
}

Buffer::Buffer(MemoryBudget& budget, std::size_t bytes, std::string_view purpose) {
  if (bytes == 0) {
    return;
  }
  budget.charge(bytes, purpose);
  data_ = map_aligned(bytes);
  if (data_ == nullptr) {
    budget.release(bytes);
    fail(ErrorKind::kOutOfMemory,
         "the system refused {} for {}. Use a smaller model or quantisation.", format_bytes(bytes),
         purpose);
  }
  budget_ = &budget;
  size_ = bytes;
}

Buffer::Buffer(Buffer&& other) noexcept {
  *this = std::move(other);
}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Buffer::~Buffer() {
  if (data_ != nullptr) {
    munmap(data_, size_);
    budget_->release(size_);
  }
}

}  // namespace rung
