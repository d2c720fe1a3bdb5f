#include "text/jinja/loop.h"

#include <utility>

#include "text/jinja/compare.h"

namespace rung::jinja {

Loop::Loop(Source source) {
  Cursor cursor(source.items);
  const std::optional<std::size_t> known_length =
      source.accepts ? std::nullopt : source.items.length();
  state_ = State{.source = std::move(source), .cursor = std::move(cursor), .length = known_length};
}

Loop::State& Loop::state() {
  if (!state_ || state_->is_reading) {
    fault("`loop` is used outside its loop's body");
  }
  return *state_;
}

std::optional<Value> Loop::read() {
  State& now = state();
  now.is_reading = true;
  std::optional<Value> item = now.cursor.next();
  while (item && now.source.accepts && !now.source.accepts(*item)) {
    item = now.cursor.next();
  }
  now.is_reading = false;
  return item;
}

const std::optional<Value>& Loop::peek() {
  if (!state().ahead) {
    state_->ahead = read();
  }
  return state_->ahead;
}

const Value* Loop::advance() {
  if (!peek()) {
    return nullptr;
  }
  state_->previous = std::exchange(state_->current, std::move(*state_->ahead));
  state_->ahead.reset();
  ++count_;
  return &state_->current;
}

std::size_t Loop::length() {
  State& now = state();
  if (!now.length) {
    Sequence rest;
    while (std::optional<Value> item = read()) {
      rest.push_back(std::move(*item));
    }
    now.length = count_ + (now.ahead ? 1 : 0) + rest.size();
    now.cursor = Cursor(rest);
    now.source.accepts = nullptr;
  }
  return *now.length;
}

Value Loop::cycle(const Arguments& arguments) {
  if (arguments.positional.empty()) {
    fault("`loop.cycle` needs at least one item");
  }
  return arguments.positional[(count_ - 1) % arguments.positional.size()];
}

Value Loop::changed(const Arguments& arguments) {
  const std::optional<Value> before = std::exchange(state().last_change, arguments.positional);
  return !before || !equal(*before, arguments.positional);
}

std::optional<Value> Loop::attribute(const Text& name) {
  const std::string_view word = name.view();
  if (word == "index0" || word == "index") {
    return word == "index" ? count_ : count_ - 1;
  }
  if (word == "first") {
    return count_ == 1;
  }
  if (word == "last") {
    return !peek();
  }
  if (word == "length") {
    return length();
  }
  if (word == "revindex0" || word == "revindex") {
    const std::size_t counts_this_item = word == "revindex" ? 1 : 0;
    return length() - count_ + counts_this_item;
  }
  if (word == "previtem") {
    return count_ > 1 ? std::optional(state().previous) : std::nullopt;
  }
  if (word == "nextitem") {
    return peek();
  }
  if (word == "depth0" || word == "depth") {
    return state().source.level + (word == "depth" ? 1 : 0);
  }
  if (word == "cycle" || word == "changed") {
    const auto self = std::static_pointer_cast<Loop>(shared_from_this());
    const auto method = word == "cycle" ? &Loop::cycle : &Loop::changed;
    return make_function(
        [self, method](const Arguments& arguments) { return ((*self).*method)(arguments); }, self);
  }
  return std::nullopt;
}

Value Loop::call(const Arguments& arguments) {
  if (!state().source.recurse) {
    fault("`loop` can be called only in a loop that is marked `recursive`");
  }
  const auto [items] = arguments.bind({{"iterable"}});
  return state_->source.recurse(items);
}

}  // namespace rung::jinja
