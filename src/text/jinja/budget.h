// What one render may spend in time, memory and stack, and the error that ends it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <fmt/core.h>

namespace rung::jinja {

[[noreturn]] void throw_fault(fmt::string_view format, fmt::format_args arguments);

/// Ends the render with kInvalidRequest. The evaluator adds the template's line.
template <typename... Args>
[[noreturn]] void fault(fmt::format_string<Args...> format, const Args&... arguments) {
  throw_fault(format, fmt::make_format_args(arguments...));
}

struct Limits {
  std::uint64_t steps = 0;
  /// For any one string, the output included. At most 1 GiB, since offsets have 32 bits.
  std::size_t text_bytes = 0;
  /// For all the values that are alive at once.
  std::size_t memory_bytes = 0;
};

/// Meters its thread for as long as it lives, and must outlive every value made meanwhile.
///
/// It is found through the thread because every operation on every value spends from it. With no
/// budget, as while a template is parsed, spending does nothing.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  /// A step is about the work of evaluating one node.
  static void spend(std::uint64_t steps) {
    if (Budget* budget = current; budget != nullptr) {
      budget->steps_ += steps;
      if (budget->steps_ > budget->limits_.steps) {
        budget->fail_on_steps();
      }
    }
  }

  /// For bytes that are copied, compared or searched in bulk.
  static void spend_on_bytes(std::size_t bytes) { spend(1 + bytes / 32); }

  /// For bytes that are decoded one character at a time.
  static void spend_on_characters(std::size_t bytes) { spend(1 + bytes / 2); }

  static void check_text_size(std::size_t bytes);

  /// Called by whatever can recurse as deep as the template likes.
  static void check_stack();

 private:
  friend class MemoryCharge;

  [[noreturn]] void fail_on_steps() const;

  static inline thread_local Budget* current = nullptr;

  Limits limits_;
  std::uintptr_t stack_base_;
  std::uint64_t steps_ = 0;
  std::size_t memory_bytes_ = 0;
};

/// One value's share of the budget's memory, given back when the value dies.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge();

  void set(std::size_t bytes);

  /// False for a template's constants, which several threads share.
  bool belongs_to_a_render() const { return budget_ != nullptr; }

 private:
  Budget* budget_ = Budget::current;
  std::size_t bytes_ = 0;
};

}  // namespace rung::jinja
