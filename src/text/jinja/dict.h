// Python's dict: keys of any hashable type, kept in the order in which they came.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "text/jinja/value.h"

namespace rung::jinja {

/// False for a list or a dict, and for a tuple that holds one.
bool is_hashable(const Value& key);

/// Filled before it becomes a Value, and not changed afterwards.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  Dict();
  ~Dict();

  std::size_t size() const { return entries_.size(); }
  const std::vector<Entry>& entries() const { return entries_; }
  int depth() const { return depth_; }

  /// Null if there is no such key. Throws if the key is not hashable.
  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);

  /// `kind` is kKeys, kValues or kItems.
  Sequence view(Sequence::Kind kind) const;

 private:
  struct Index;

  std::size_t position_of(const Value& key) const;

  std::vector<Entry> entries_;
  /// Only for a dict too large to scan.
  std::unique_ptr<Index> index_;
  int depth_ = 1;
  MemoryCharge charge_;
};

}  // namespace rung::jinja
