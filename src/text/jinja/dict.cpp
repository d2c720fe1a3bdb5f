#include "text/jinja/dict.h"

#include <algorithm>
#include <functional>
#include <map>

#include "text/jinja/compare.h"

namespace rung::jinja {
namespace {

constexpr std::size_t kMaxScannedEntries = 8;
constexpr std::size_t kTreeNodeBytes = 64 + sizeof(Value);

// An order over keys of all types, in which equal keys tie.
struct KeyOrder {
  static int rank(const Value& key) {
    if (key.if_text()) {
      return 0;
    }
    if (key.is_number()) {
      return 1;
    }
    if (key.if_sequence()) {
      return 2;
    }
    return key.is_none() ? 3 : 4;
  }

  static int order(const Value& left, const Value& right) {
    Budget::spend(1);
    if (rank(left) != rank(right)) {
      return rank(left) - rank(right);
    }
    if (left.if_text() || left.is_number()) {
      const std::partial_ordering result = compare(left, right);
      return int{result > 0} - int{result < 0};
    }
    if (const Sequence* items = left.if_sequence()) {
      const Sequence& others = *right.if_sequence();
      for (std::size_t index = 0; index < std::min(items->size(), others.size()); ++index) {
        if (const int result = order((*items)[index], others[index]); result != 0) {
          return result;
        }
      }
      return int{items->size() > others.size()} - int{items->size() < others.size()};
    }
    const std::less<> before;
    return int{before(right.if_object(), left.if_object())} -
           int{before(left.if_object(), right.if_object())};
  }

  bool operator()(const Value& left, const Value& right) const { return order(left, right) < 0; }
};

}  // namespace

bool is_hashable(const Value& key) {
  const Sequence* items = key.if_sequence();
  if (items == nullptr) {
    return key.if_dict() == nullptr;
  }
  Budget::spend(items->size());
  bool hashable = items->is_tuple();
  for (std::size_t index = 0; hashable && index < items->size(); ++index) {
    hashable = is_hashable((*items)[index]);
  }
  return hashable;
}

// A tree, because the user chooses the keys and could make their hashes collide.
struct Dict::Index {
  std::map<Value, std::size_t, KeyOrder> positions;
};

Dict::Dict() {
  Budget::spend(2);
  charge_.set(sizeof(Dict));
}

Dict::~Dict() = default;

std::size_t Dict::position_of(const Value& key) const {
  if (!is_hashable(key)) {
    fault("a value of type {} cannot be a dict's key", key.type_name());
  }
  if (index_) {
    const auto found = index_->positions.find(key);
    return found == index_->positions.end() ? size() : found->second;
  }
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const Entry& entry) { return equal(entry.key, key); });
  return found - entries_.begin();
}

const Value* Dict::find(const Value& key) const {
  const std::size_t position = position_of(key);
  return position < size() ? &entries_[position].value : nullptr;
}

void Dict::set(const Value& key, Value value) {
  Budget::spend(1);
  depth_ = checked_depth(std::max({depth_, key.depth() + 1, value.depth() + 1}));
  if (const std::size_t position = position_of(key); position < size()) {
    entries_[position].value = std::move(value);
    return;
  }
  entries_.push_back({key, std::move(value)});
  if (index_) {
    index_->positions.emplace(key, size() - 1);
  } else if (size() > kMaxScannedEntries) {
    index_ = std::make_unique<Index>();
    for (std::size_t position = 0; position < size(); ++position) {
      index_->positions.emplace(entries_[position].key, position);
    }
  }
  charge_.set(sizeof(Dict) + entries_.capacity() * sizeof(Entry) +
              (index_ ? size() * kTreeNodeBytes : 0));
}

Sequence Dict::view(Sequence::Kind kind) const {
  Sequence result;
  for (const auto& [key, value] : entries_) {
    if (kind == Sequence::Kind::kItems) {
      result.push_back(Sequence::tuple({key, value}));
    } else {
      result.push_back(kind == Sequence::Kind::kKeys ? key : value);
    }
  }
  return result.as(kind);
}

}  // namespace rung::jinja
