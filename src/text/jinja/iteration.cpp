#include "text/jinja/iteration.h"

#include <utility>

#include "text/jinja/dict.h"
#include "text/jinja/object.h"

namespace rung::jinja {
namespace {

class Generator : public Object {
 public:
  Generator(std::function<std::optional<Value>()> next, const Value& held)
      : Object(held), next_(std::move(next)), held_(held) {}

  std::string_view type_name() const override { return "generator"; }

  std::optional<Value> next() {
    Budget::check_stack();
    return next_();
  }

 private:
  std::function<std::optional<Value>()> next_;
  /// Kept so that the memory of the closure's copies stays charged.
  Value held_;
};

}  // namespace

bool is_iterable(const Value& value) {
  return value.if_sequence() || value.if_text() || value.if_dict() || value.is_undefined() ||
         dynamic_cast<Generator*>(value.if_object());
}

Cursor::Cursor(Value source) : source_(std::move(source)) {
  if (!is_iterable(source_)) {
    source_.fail_as_not("something to loop over");
  }
}

std::optional<Value> Cursor::next() {
  Budget::spend(2);
  if (const Sequence* items = source_.if_sequence(); items && position_ < items->size()) {
    return (*items)[position_++];
  }
  if (const Dict* dict = source_.if_dict(); dict && position_ < dict->size()) {
    return dict->entries()[position_++].key;
  }
  if (const Text* text = source_.if_text(); text && position_ < text->size()) {
    Text character = text->character_at(position_);
    position_ += character.size();
    return character;
  }
  if (Object* object = source_.if_object()) {
    return static_cast<Generator*>(object)->next();
  }
  return std::nullopt;
}

Sequence to_list(const Value& value) {
  if (const Sequence* items = value.if_sequence()) {
    return items->as(Sequence::Kind::kList);
  }
  Sequence items;
  for (Cursor cursor(value); auto item = cursor.next();) {
    items.push_back(std::move(*item));
  }
  return items;
}

Value make_generator(std::function<std::optional<Value>()> next, const Value& held) {
  return std::make_shared<Generator>(std::move(next), held);
}

Value make_generator(const Sequence& items) {
  return make_generator([cursor = Cursor(items)]() mutable { return cursor.next(); }, items);
}

}  // namespace rung::jinja
