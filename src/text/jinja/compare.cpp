#include "text/jinja/compare.h"

#include <algorithm>
#include <list>
#include <numeric>

#include "text/jinja/dict.h"
#include "text/jinja/iteration.h"
#include "text/jinja/strings.h"

namespace rung::jinja {
namespace {

bool have_one_type(const Sequence& left, const Sequence& right) {
  return left.kind() == right.kind() || (left.is_tuple() && right.is_tuple());
}

std::size_t common_prefix(const Sequence& left, const Sequence& right) {
  std::size_t count = 0;
  while (count < std::min(left.size(), right.size()) && equal(left[count], right[count])) {
    ++count;
  }
  Budget::spend(count);
  return count;
}

bool equal_dicts(const Dict& left, const Dict& right) {
  const auto is_in_right = [&](const Dict::Entry& entry) {
    Budget::spend(2);
    const Value* other = right.find(entry.key);
    return other != nullptr && equal(entry.value, *other);
  };
  return &left == &right ||
         (left.size() == right.size() &&
          std::all_of(left.entries().begin(), left.entries().end(), is_in_right));
}

bool contains(const Value& container, const Value& wanted) {
  if (const Text* text = container.if_text()) {
    return find(text->view(), wanted.text().view()) != kNotFound;
  }
  if (const Dict* dict = container.if_dict()) {
    return dict->find(wanted) != nullptr;
  }
  for (Cursor cursor(container); const auto item = cursor.next();) {
    if (equal(*item, wanted)) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool equal(const Value& left, const Value& right) {
  if (const Text* text = left.if_text()) {
    const Text* other = right.if_text();
    if (other == nullptr || other->size() != text->size()) {
      return false;
    }
    Budget::spend_on_bytes(text->size());
    return text->view() == other->view();
  }
  if (left.is_number()) {
    return right.is_number() && compare(left, right) == 0;
  }
  if (const Sequence* items = left.if_sequence()) {
    const Sequence* others = right.if_sequence();
    return others != nullptr && have_one_type(*items, *others) && items->size() == others->size() &&
           (items->is_same_as(*others) || common_prefix(*items, *others) == items->size());
  }
  if (const Dict* dict = left.if_dict()) {
    return right.if_dict() != nullptr && equal_dicts(*dict, *right.if_dict());
  }
  if (left.if_object() != nullptr) {
    return left.if_object() == right.if_object();
  }
  return left.is_none() ? right.is_none() : right.is_undefined();
}

std::partial_ordering compare(const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) {
    return left.integer() <=> right.integer();
  }
  if (left.is_number() && right.is_number()) {
    return left.number() <=> right.number();
  }
  if (left.if_text() && right.if_text()) {
    // UTF-8's bytes sort as its code points do.
    Budget::spend_on_bytes(std::min(left.text().size(), right.text().size()));
    return left.text().view() <=> right.text().view();
  }
  const Sequence* items = left.if_sequence();
  const Sequence* others = right.if_sequence();
  if (items && others && items->is_list_or_tuple() && have_one_type(*items, *others)) {
    const std::size_t same = common_prefix(*items, *others);
    if (same < std::min(items->size(), others->size())) {
      return compare((*items)[same], (*others)[same]);
    }
    return items->size() <=> others->size();
  }
  left.require_defined();
  right.require_defined();
  fault("values of type {} and {} have no order", left.type_name(), right.type_name());
}

bool holds(Comparison comparison, const Value& left, const Value& right) {
  switch (comparison) {
    case Comparison::kEqual:
      return equal(left, right);
    case Comparison::kNotEqual:
      return !equal(left, right);
    case Comparison::kLess:
      return compare(left, right) < 0;
    case Comparison::kAtMost:
      return compare(left, right) <= 0;
    case Comparison::kGreater:
      return compare(left, right) > 0;
    case Comparison::kAtLeast:
      return compare(left, right) >= 0;
    case Comparison::kIn:
      return contains(right, left);
    case Comparison::kNotIn:
      break;
  }
  return !contains(right, left);
}

Sequence sort_by(const Sequence& items, const Sequence& keys, bool descending) {
  // A merge sort, which is stable and stays in bounds even where NaN breaks the order.
  std::list<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  order.sort([&](std::size_t left, std::size_t right) {
    Budget::spend(2);
    const std::partial_ordering result = compare(keys[left], keys[right]);
    return descending ? result > 0 : result < 0;
  });
  Sequence sorted;
  for (const std::size_t index : order) {
    sorted.push_back(items[index]);
  }
  return sorted;
}

}  // namespace rung::jinja
