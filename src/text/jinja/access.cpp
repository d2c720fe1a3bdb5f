#include "text/jinja/access.h"

#include <algorithm>

#include "text/jinja/dict.h"
#include "text/jinja/methods.h"
#include "text/jinja/object.h"
#include "text/jinja/print.h"

namespace rung::jinja {
namespace {

struct Stride {
  std::size_t start = 0;
  Integer step = 1;
  std::size_t count = 0;
};

Stride resolve_slice(Integer size, const Value& start, const Value& stop, const Value& step) {
  const Integer stride =
      step.is_none() ? 1 : std::clamp<Integer>(step.integer(), -INT32_MAX, INT32_MAX);
  if (stride == 0) {
    fault("a slice's step cannot be zero");
  }
  const Integer lowest = stride > 0 ? 0 : -1;
  const Integer highest = stride > 0 ? size : size - 1;
  const auto resolve = [&](const Value& bound, Integer fallback) {
    if (bound.is_none()) {
      return fallback;
    }
    const Integer index = bound.integer();
    return std::clamp(index < 0 ? index + size : index, lowest, highest);
  };
  const Integer first = resolve(start, stride > 0 ? lowest : highest);
  const Integer end = resolve(stop, stride > 0 ? highest : lowest);
  return {to_count(first), stride,
          to_count((end - first + stride - (stride > 0 ? 1 : -1)) / stride)};
}

Text slice_text(const Text& text, const Stride& stride) {
  if (stride.step == 1) {
    return text.slice(text.offset_of_character(stride.start),
                      text.offset_of_character(stride.start + stride.count));
  }
  Budget::spend(8 * stride.count);
  TextBuilder result;
  for (std::size_t taken = 0; taken < stride.count; ++taken) {
    const std::size_t index = to_count(stride.start + stride.step * taken);
    result.append(text.character_at(text.offset_of_character(index)));
  }
  return result.text();
}

bool can_be_indexed(const Value& subject) {
  return subject.if_text() || (subject.if_sequence() && !subject.if_sequence()->is_dict_view());
}

std::optional<Value> find_member(const Value& subject, const Text& name) {
  subject.require_defined();
  if (Object* object = subject.if_object()) {
    return object->attribute(name);
  }
  const Sequence* group = subject.if_sequence();
  if (group && group->kind() == Sequence::Kind::kGroup && group->size() == 2 &&
      (name.view() == "grouper" || name.view() == "list")) {
    return (*group)[name.view() == "list" ? 1 : 0];
  }
  return find_method(subject, name);
}

}  // namespace

Value get_member(const Value& subject, const Text& name) {
  return find_member(subject, name).value_or(Undefined{name});
}

Value get_attribute(const Value& subject, const Value& name) {
  if (std::optional<Value> member = find_member(subject, name.text())) {
    return std::move(*member);
  }
  const Value* item = subject.if_dict() ? subject.dict().find(name) : nullptr;
  return item ? *item : Undefined{name.text()};
}

Value get_item(const Value& subject, const Value& key) {
  subject.require_defined();
  if (const Dict* dict = subject.if_dict(); dict && is_hashable(key)) {
    if (const Value* item = dict->find(key)) {
      return *item;
    }
  } else if (key.is_integer() && can_be_indexed(subject)) {
    const Integer size = *subject.length();
    const Integer index = key.integer() < 0 ? key.integer() + size : key.integer();
    if (index >= 0 && index < size) {
      return subject.if_text() ? get_slice(subject, index, index + 1, None{})
                               : (*subject.if_sequence())[to_count(index)];
    }
  }
  if (const Text* name = key.if_text()) {
    return get_member(subject, *name);
  }
  return Undefined{key.is_integer() ? concatenate(Text::own("item "), to_text(key)) : Text()};
}

Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  if (!can_be_indexed(subject)) {
    subject.fail_as_not("a string or a list to slice");
  }
  Budget::spend(6);
  const Stride stride = resolve_slice(*subject.length(), start, stop, step);
  if (const Text* text = subject.if_text()) {
    return slice_text(*text, stride).as_markup(text->is_markup());
  }
  return subject.if_sequence()->slice(stride.start, stride.step, stride.count);
}

}  // namespace rung::jinja
