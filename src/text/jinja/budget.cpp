#include "text/jinja/budget.h"

#include "base/error.h"

namespace rung::jinja {
namespace {

// A quarter of a Linux thread's usual stack. Bytes are measured because frames are several times
// larger under a sanitizer, so no count of them would suit every build.
constexpr std::uintptr_t kMaxStackBytes = 2 << 20;

std::uintptr_t stack_position() {
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
}

}  // namespace

void throw_fault(fmt::string_view format, fmt::format_args arguments) {
  throw Error(ErrorKind::kInvalidRequest, fmt::vformat(format, arguments));
}

Budget::Budget(const Limits& limits) : limits_(limits), stack_base_(stack_position()) {
  RUNG_CHECK(current == nullptr);
  current = this;
}

Budget::~Budget() {
  current = nullptr;
}

void Budget::check_text_size(std::size_t bytes) {
  if (current != nullptr && bytes > current->limits_.text_bytes) {
    fault("it builds a string of more than {} bytes, the limit for this conversation",
          current->limits_.text_bytes);
  }
}

void Budget::check_stack() {
  if (current != nullptr && stack_position() + kMaxStackBytes < current->stack_base_) {
    fault("it recurses too deeply");
  }
}

void Budget::fail_on_steps() const {
  fault("it takes more than {} steps, the limit for this conversation", limits_.steps);
}

MemoryCharge::~MemoryCharge() {
  if (budget_ != nullptr) {
    budget_->memory_bytes_ -= bytes_;
  }
}

void MemoryCharge::set(std::size_t bytes) {
  if (budget_ == nullptr) {
    return;
  }
  budget_->memory_bytes_ = budget_->memory_bytes_ - bytes_ + bytes;
  bytes_ = bytes;
  if (budget_->memory_bytes_ > budget_->limits_.memory_bytes) {
    fault("it holds more than {} bytes of memory, the limit for this conversation",
          budget_->limits_.memory_bytes);
  }
}

}  // namespace rung::jinja
