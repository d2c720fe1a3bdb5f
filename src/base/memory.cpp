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

std::uint64_t MemoryBudget::own_free_bytes() const {
  return limit_bytes_ - std::min<std::uint64_t>(used_bytes_, limit_bytes_);
}

std::uint64_t MemoryBudget::free_bytes() const {
  const std::uint64_t own = own_free_bytes();
  return parent_ != nullptr ? std::min(own, parent_->free_bytes()) : own;
}

std::uint64_t MemoryBudget::reclaimable_bytes() const {
  const std::scoped_lock lock(holders_mutex_);
  std::uint64_t bytes = 0;
  for (const Reclaimable* holder : holders_) {
    bytes += holder->reclaimable_bytes();
  }
  return bytes;
}

std::uint64_t MemoryBudget::obtainable_bytes() const {
  const std::uint64_t own = own_free_bytes() + reclaimable_bytes();
  return parent_ != nullptr ? std::min(own, parent_->obtainable_bytes()) : own;
}

void MemoryBudget::require(std::uint64_t bytes, std::string_view purpose) const {
  const std::uint64_t reclaimable = reclaimable_bytes();
  if (bytes <= own_free_bytes() + reclaimable) {
    if (parent_ != nullptr) {
      parent_->require(bytes, purpose);
    }
    return;
  }
  const std::uint64_t needed = used_bytes_ - reclaimable + bytes;
  // Rounded up, so that the size in the message is enough when it is typed back.
  const std::string size = needed >= kMiB ? fmt::format("{}MiB", divide_up(needed, kMiB))
                                          : fmt::format("{}KiB", divide_up(needed, kKiB));
  if (is_set_by_user_) {
    fail(ErrorKind::kOutOfMemory,
         "not enough memory for {}: {} is needed in all, but the budget is {}. Raise --memory to "
         "{} or more, or use a smaller model or quantisation.",
         purpose, format_bytes(needed), format_bytes(limit_bytes_), size);
  }
  fail(ErrorKind::kOutOfMemory,
       "not enough memory for {}: {} is needed in all, but only {} is free. Close other programs, "
       "or use a smaller model or quantisation.",
       purpose, format_bytes(needed), format_bytes(limit_bytes_));
}

bool MemoryBudget::try_charge(std::uint64_t bytes) {
  std::uint64_t used = used_bytes_;
  do {
    if (used > limit_bytes_ || bytes > limit_bytes_ - used) {
      return false;
    }
  } while (!used_bytes_.compare_exchange_weak(used, used + bytes));
  if (parent_ != nullptr && !parent_->try_charge(bytes)) {
    used_bytes_ -= bytes;
    return false;
  }
  return true;
}

bool MemoryBudget::reclaim_for(std::uint64_t bytes) {
  if (bytes <= own_free_bytes()) {
    return parent_ == nullptr || parent_->reclaim_for(bytes);
  }
  const std::scoped_lock lock(holders_mutex_);
  return std::any_of(holders_.begin(), holders_.end(),
                     [](Reclaimable* holder) { return holder->give_back(); });
}

void MemoryBudget::charge(std::uint64_t bytes, std::string_view purpose) {
  while (!try_charge(bytes)) {
    // Checked first, so that a hopeless request empties no cache.
    require(bytes, purpose);
    if (!reclaim_for(bytes)) {
      fail(ErrorKind::kOutOfMemory,
           "not enough memory for {}: the rest of the budget of {} is in use. Raise --memory.",
           purpose, format_bytes(limit_bytes_));
    }
  }
}

void MemoryBudget::release(std::uint64_t bytes) {
  used_bytes_ -= bytes;
  if (parent_ != nullptr) {
    parent_->release(bytes);
  }
}

void MemoryBudget::even_out(const Reclaimable& asker) {
  if (parent_ != nullptr && own_free_bytes() > parent_->free_bytes()) {
    parent_->even_out(asker);
    return;
  }
  const std::scoped_lock lock(holders_mutex_);
  for (Reclaimable* holder : holders_) {
    // With a narrower margin, two would hand the same memory back and forth.
    if (holder != &asker && holder->reclaimable_bytes() / 4 * 3 > asker.reclaimable_bytes()) {
      holder->give_back();
    }
  }
}

void MemoryBudget::add_reclaimable(Reclaimable& holder) {
  for (MemoryBudget* budget = this; budget != nullptr; budget = budget->parent_) {
    const std::scoped_lock lock(budget->holders_mutex_);
    budget->holders_.push_back(&holder);
  }
}

void MemoryBudget::remove_reclaimable(Reclaimable& holder) {
  for (MemoryBudget* budget = this; budget != nullptr; budget = budget->parent_) {
    const std::scoped_lock lock(budget->holders_mutex_);
    std::erase(budget->holders_, &holder);
  }
}

Allowance::Allowance(MemoryBudget& budget, std::uint64_t bytes, std::string_view purpose)
    : budget_(budget), bytes_(bytes) {
  budget.charge(bytes, purpose);
}

Buffer::Buffer(MemoryBudget& budget, std::size_t bytes, std::string_view purpose) {
  if (bytes == 0) {
    return;
  }
  budget.charge(bytes, purpose);
  if (!map_charged(budget, bytes)) {
    fail(ErrorKind::kOutOfMemory,
         "the system refused {} for {}. Use a smaller model or quantisation.", format_bytes(bytes),
         purpose);
  }
}

Buffer Buffer::if_free(MemoryBudget& budget, std::size_t bytes) {
  Buffer buffer;
  if (bytes > 0 && budget.try_charge(bytes)) {
    buffer.map_charged(budget, bytes);
  }
  return buffer;
}

bool Buffer::map_charged(MemoryBudget& budget, std::size_t bytes) {
  data_ = map_aligned(bytes);
  if (data_ == nullptr) {
    budget.release(bytes);
    return false;
  }
  budget_ = &budget;
  size_ = bytes;
  return true;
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
