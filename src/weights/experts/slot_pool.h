// The expert cache's memory: slots of a few sizes, in slabs that come and go with the budget.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/memory.h"
#include "weights/experts/expert_layout.h"

namespace rung {

/// Layers whose experts are of one size form a class, and share its slots. Memory is divided
/// between the classes in proportion to their size in the file.
class SlotPool {
 public:
  /// Takes the memory of `least_bytes`.
  SlotPool(std::span<const ExpertLayer> layers, int experts, MemoryBudget& budget);

  /// Two slots in each class, which are never given back: one to compute while another arrives.
  static std::uint64_t least_bytes(std::span<const ExpertLayer> layers);
  /// A slot for every expert.
  static std::uint64_t full_bytes(std::span<const ExpertLayer> layers, int experts);

  std::uint64_t bytes() const { return bytes_; }
  std::uint64_t reclaimable_bytes() const { return bytes_ - least_bytes_; }
  /// What it holds and could still take.
  std::uint64_t reach_bytes() const;
  bool can_hold_all() const { return reach_bytes() >= full_bytes_; }
  int slots() const;

  /// The layers that share this one's slots, itself included.
  const std::vector<int>& sharers_of(int layer) const { return classes_[class_of_[layer]].layers; }

  /// An unused slot, or null.
  std::byte* take(int layer);
  void put_back(int layer, std::byte* slot);

  /// Frees one slab, and returns whether it could. `vacate` is asked to put back every slot in a
  /// range of memory, and says no, with nothing changed, if one is in use.
  bool shrink(const std::function<bool(std::span<const std::byte>)>& vacate);

 private:
  struct SizeClass {
    std::size_t slot_bytes = 0;
    std::vector<int> layers;
    std::vector<Buffer> slabs;
    std::vector<std::byte*> unused;
    std::size_t slots = 0;
    std::size_t most_slots = 0;
  };

  void grow(SizeClass& size_class);
  void add_slab(SizeClass& size_class, Buffer slab);

  MemoryBudget& budget_;
  std::uint64_t least_bytes_;
  std::uint64_t full_bytes_;
  std::uint64_t bytes_ = 0;
  std::vector<SizeClass> classes_;
  std::vector<std::size_t> class_of_;  // each layer
};

}  // namespace rung
