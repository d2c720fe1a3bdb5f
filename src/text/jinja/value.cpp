#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <vector>

#include "text/jinja/dict.h"
#include "text/jinja/object.h"
#include "text/jinja/print.h"

namespace rung::jinja {
namespace {

constexpr int kMaxValueDepth = 256;

}  // namespace

std::size_t to_count(Integer number) {
  return static_cast<std::size_t>(std::clamp<Integer>(number, 0, UINT32_MAX));
}

int checked_depth(int depth) {
  if (depth > kMaxValueDepth) {
    fault("a value is nested more than {} deep", kMaxValueDepth);
  }
  return depth;
}

struct Sequence::Storage {
  std::vector<Value> items;
  /// Fixed, and above every item's. So storage can never come to hold itself, which would leak.
  int depth = 1;
  MemoryCharge charge;
};

Sequence Sequence::tuple(std::initializer_list<Value> items) {
  Sequence result;
  for (const Value& item : items) {
    result.push_back(item);
  }
  return result.as(Kind::kTuple);
}

Sequence Sequence::range(std::int32_t start, std::int32_t step, std::uint32_t size) {
  Sequence result;
  result.start_ = start;
  result.step_ = step;
  result.size_ = size;
  result.kind_ = Kind::kRange;
  return result;
}

Sequence Sequence::as(Kind kind) const {
  Sequence result = *this;
  result.kind_ = kind;
  return result;
}

Value Sequence::operator[](std::size_t index) const {
  const std::int64_t position = start_ + static_cast<std::int64_t>(index) * step_;
  return storage_ ? storage_->items[position] : Value(position);
}

int Sequence::depth() const {
  return storage_ ? storage_->depth : 1;
}

bool Sequence::is_same_as(const Sequence& other) const {
  return storage_ && storage_ == other.storage_ && start_ == other.start_ && step_ == other.step_ &&
         size_ == other.size_;
}

Sequence Sequence::slice(std::size_t start, Integer step, std::size_t size) const {
  if (size == 0) {
    return Sequence().as(kind_);
  }
  Sequence result = *this;
  result.start_ = static_cast<std::int32_t>(start_ + static_cast<std::int64_t>(start) * step_);
  result.step_ = size == 1 ? 1 : static_cast<std::int32_t>(step * step_);
  result.size_ = size;
  return result;
}

void Sequence::push_back(Value item) {
  const bool grows_in_place = storage_ && step_ == 1 && start_ + size_ == storage_->items.size() &&
                              item.depth() < storage_->depth;
  if (!grows_in_place) {
    Budget::spend(size_ + 2);
    auto fresh = std::make_shared<Storage>();
    fresh->depth = checked_depth(std::max(depth(), item.depth() + 1));
    fresh->items.reserve(size_ + 2);
    for (std::size_t index = 0; index < size_; ++index) {
      fresh->items.push_back((*this)[index]);
    }
    storage_ = std::move(fresh);
    start_ = 0;
    step_ = 1;
  }
  Budget::spend(1);
  storage_->items.push_back(std::move(item));
  ++size_;
  storage_->charge.set(sizeof(Storage) + storage_->items.capacity() * sizeof(Value));
}

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

const Dict* Value::if_dict() const {
  const auto* pointer = std::get_if<std::shared_ptr<Dict>>(&data_);
  return pointer ? pointer->get() : nullptr;
}

Object* Value::if_object() const {
  const auto* pointer = std::get_if<std::shared_ptr<Object>>(&data_);
  return pointer ? pointer->get() : nullptr;
}

Integer Value::integer() const {
  if (!is_integer()) {
    fail_as_not("an integer");
  }
  return is_bool() ? Integer{std::get<bool>(data_)} : std::get<Integer>(data_);
}

double Value::number() const {
  if (!is_number()) {
    fail_as_not("a number");
  }
  return is_float() ? std::get<double>(data_) : static_cast<double>(integer());
}

const Text& Value::text() const {
  if (if_text() == nullptr) {
    fail_as_not("a string");
  }
  return *if_text();
}

const Dict& Value::dict() const {
  if (if_dict() == nullptr) {
    fail_as_not("a dict");
  }
  return *if_dict();
}

void Value::require_defined() const {
  if (const auto* undefined = std::get_if<Undefined>(&data_)) {
    fault("{} is undefined", undefined->name.empty() ? "a value" : quote(undefined->name.view()));
  }
}

void Value::fail_as_not(std::string_view expected) const {
  require_defined();
  fault("expected {}, but got a value of type {}", expected, type_name());
}

bool Value::is_true() const {
  if (const bool* flag = std::get_if<bool>(&data_)) {
    return *flag;
  }
  if (const Text* string = if_text()) {
    return !string->empty();
  }
  if (is_number()) {
    return number() != 0;
  }
  return !is_none() && length() != 0;
}

std::optional<std::size_t> Value::length() const {
  if (const Text* string = if_text()) {
    return string->character_count();
  }
  if (const Sequence* sequence = if_sequence()) {
    return sequence->size();
  }
  if (const Dict* mapping = if_dict()) {
    return mapping->size();
  }
  if (is_undefined()) {
    return 0;
  }
  return std::nullopt;
}

std::string_view Value::type_name() const {
  if (const Sequence* sequence = if_sequence()) {
    static constexpr std::array kKinds = {"list",      "tuple",       "tuple",     "range",
                                          "dict_keys", "dict_values", "dict_items"};
    return kKinds[static_cast<std::size_t>(sequence->kind())];
  }
  if (const Object* object = if_object()) {
    return object->type_name();
  }
  static constexpr std::array kAlternatives = {"Undefined", "NoneType", "bool", "int",
                                               "float",     "str",      "list", "dict"};
  return kAlternatives[data_.index()];
}

int Value::depth() const {
  if (const Sequence* sequence = if_sequence()) {
    return sequence->depth();
  }
  if (const Dict* mapping = if_dict()) {
    return mapping->depth();
  }
  const Object* object = if_object();
  return object ? object->depth() : 0;
}

}  // namespace rung::jinja
