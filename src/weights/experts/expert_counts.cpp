#include "weights/experts/expert_counts.h"

#include <set>
#include <unordered_map>

namespace rung {

ExpertCounts ExpertCounts::since(const ExpertCounts& earlier) const {
  ExpertCounts added = *this;
  added.tokens -= earlier.tokens;
  added.uses -= earlier.uses;
  added.hits -= earlier.hits;
  added.missed_bytes -= earlier.missed_bytes;
  added.read_bytes -= earlier.read_bytes;
  added.guessed_bytes -= earlier.guessed_bytes;
  added.well_guessed_bytes -= earlier.well_guessed_bytes;
  added.stalled_seconds -= earlier.stalled_seconds;
  added.compute_seconds -= earlier.compute_seconds;
  added.neurons -= earlier.neurons;
  added.zero_neurons -= earlier.zero_neurons;
  return added;
}

double best_hit_rate(const ExpertTrace& trace) {
  const std::size_t never = trace.uses.size();
  std::vector<std::size_t> next_use(never);
  std::unordered_map<int, std::size_t> first_use;
  for (std::size_t time = never; time-- > 0;) {
    const auto entry = first_use.try_emplace(trace.uses[time], never).first;
    next_use[time] = entry->second;
    entry->second = time;
  }

  // A cached expert is known by the time of its next use.
  std::multiset<std::size_t> cached;
  for (const int expert : trace.held_at_start) {
    cached.insert(first_use.try_emplace(expert, never).first->second);
  }
  std::size_t hits = 0;
  for (std::size_t time = 0; time < never; ++time) {
    if (cached.erase(time) > 0) {
      ++hits;
    } else if (std::ssize(cached) >= trace.slots) {
      cached.erase(std::prev(cached.end()));
    }
    cached.insert(next_use[time]);
  }
  return never > 0 ? static_cast<double>(hits) / static_cast<double>(never) : 1;
}

}  // namespace rung
