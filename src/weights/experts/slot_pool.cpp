#include "weights/experts/slot_pool.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/units.h"

namespace rung {
namespace {

constexpr std::size_t kLeastSlots = 2;

// A slab is mostly huge pages, yet giving one back loses only a few experts.
constexpr std::uint64_t kUsualSlabBytes = 16 * kMiB;
constexpr std::uint64_t kFewestSlabs = 16;
constexpr std::uint64_t kMostSlabs = 256;

}  // namespace

SlotPool::SlotPool(std::span<const ExpertLayer> layers, int experts, MemoryBudget& budget)
    : budget_(budget), least_bytes_(least_bytes(layers)), full_bytes_(full_bytes(layers, experts)) {
  for (const ExpertLayer& layer : layers) {
    auto found = std::find_if(classes_.begin(), classes_.end(), [&](const SizeClass& known) {
      return known.slot_bytes == layer.slot_bytes();
    });
    if (found == classes_.end()) {
      found = classes_.insert(found, {.slot_bytes = layer.slot_bytes()});
      add_slab(*found, Buffer(budget, kLeastSlots * found->slot_bytes, "the expert cache"));
    }
    found->layers.push_back(static_cast<int>(class_of_.size()));
    found->most_slots += experts;
    class_of_.push_back(found - classes_.begin());
  }
}

std::uint64_t SlotPool::least_bytes(std::span<const ExpertLayer> layers) {
  std::set<std::uint64_t> sizes;
  for (const ExpertLayer& layer : layers) {
    sizes.insert(layer.slot_bytes());
  }
  return kLeastSlots * std::reduce(sizes.begin(), sizes.end());
}

std::uint64_t SlotPool::full_bytes(std::span<const ExpertLayer> layers, int experts) {
  std::uint64_t bytes = 0;
  for (const ExpertLayer& layer : layers) {
    bytes += layer.slot_bytes() * experts;
  }
  return bytes;
}

std::uint64_t SlotPool::reach_bytes() const {
  const std::uint64_t headroom = budget_.headroom_bytes();
  return bytes_ + std::max(budget_.free_bytes(), headroom) - headroom;
}

int SlotPool::slots() const {
  std::size_t count = 0;
  for (const SizeClass& size_class : classes_) {
    count += size_class.slots;
  }
  return static_cast<int>(count);
}

void SlotPool::add_slab(SizeClass& size_class, Buffer slab) {
  for (std::size_t end = slab.size(); end > 0; end -= size_class.slot_bytes) {
    size_class.unused.push_back(slab.data() + end - size_class.slot_bytes);
    ++size_class.slots;
  }
  bytes_ += slab.size();
  size_class.slabs.push_back(std::move(slab));
}

void SlotPool::grow(SizeClass& size_class) {
  const std::uint64_t reach = std::min(reach_bytes(), full_bytes_);
  const double share = static_cast<double>(reach) / static_cast<double>(full_bytes_);
  const auto due = static_cast<std::size_t>(share * static_cast<double>(size_class.most_slots));
  if (due <= size_class.slots || reach <= bytes_) {
    return;
  }
  const std::uint64_t slab_bytes = std::max(
      {std::min(kUsualSlabBytes, reach / kFewestSlabs), reach / kMostSlabs, size_class.slot_bytes});
  const std::size_t count = std::min(std::min(slab_bytes, reach - bytes_) / size_class.slot_bytes,
                                     due - size_class.slots);
  if (Buffer slab = Buffer::if_free(budget_, count * size_class.slot_bytes); slab.size() > 0) {
    add_slab(size_class, std::move(slab));
  }
}

std::byte* SlotPool::take(int layer) {
  SizeClass& size_class = classes_[class_of_[layer]];
  if (size_class.unused.empty()) {
    grow(size_class);
  }
  if (size_class.unused.empty()) {
    return nullptr;
  }
  std::byte* slot = size_class.unused.back();
  size_class.unused.pop_back();
  return slot;
}

void SlotPool::put_back(int layer, std::byte* slot) {
  classes_[class_of_[layer]].unused.push_back(slot);
}

bool SlotPool::shrink(const std::function<bool(std::span<const std::byte>)>& vacate) {
  std::vector<SizeClass*> fullest_first;
  fullest_first.reserve(classes_.size());
  for (SizeClass& size_class : classes_) {
    fullest_first.push_back(&size_class);
  }
  std::sort(fullest_first.begin(), fullest_first.end(),
            [](const SizeClass* left, const SizeClass* right) {
              return left->slots * right->most_slots > right->slots * left->most_slots;
            });
  for (SizeClass* size_class : fullest_first) {
    // The newest slab first: after a warm start it holds the least used experts.
    for (auto slab = size_class->slabs.end() - 1; slab != size_class->slabs.begin(); --slab) {
      const std::span<const std::byte> memory(slab->data(), slab->size());
      if (!vacate(memory)) {
        continue;
      }
      size_class->slots -= std::erase_if(size_class->unused, [&](const std::byte* slot) {
        return slot >= memory.data() && slot < memory.data() + memory.size();
      });
      bytes_ -= memory.size();
      size_class->slabs.erase(slab);
      return true;
    }
  }
  return false;
}

}  // namespace rung
