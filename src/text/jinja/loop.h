// The `loop` variable, which also steps through a `for` statement's items.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "text/jinja/iteration.h"
#include "text/jinja/object.h"

namespace rung::jinja {

/// Reads ahead only when asked for `last` or `length`, as Jinja does. A template can tell, because
/// the loop's condition may depend on a namespace that its body changes.
class Loop : public Object {
 public:
  struct Source {
    Value items;
    /// The loop's `if`, where it has one.
    std::function<bool(const Value& item)> accepts;
    /// What `loop(items)` does in a recursive loop.
    std::function<Value(const Value& items)> recurse;
    int level = 0;
  };

  explicit Loop(Source source);

  /// Moves to the next item, and gives it. Null after the last.
  const Value* advance();

  /// Must be called when the statement ends, since a namespace can keep the loop beyond that.
  /// It drops the source's functions, and every value that might lead back to the loop.
  void close() { state_.reset(); }

  std::string_view type_name() const override { return "LoopContext"; }
  std::optional<Value> attribute(const Text& name) override;
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override;

 private:
  struct State {
    Source source;
    Cursor cursor;
    Value previous;
    Value current;
    std::optional<Value> ahead;
    std::optional<Value> last_change;
    std::optional<std::size_t> length;
    bool is_reading = false;
  };

  State& state();
  std::optional<Value> read();
  const std::optional<Value>& peek();
  std::size_t length();
  Value cycle(const Arguments& arguments);
  Value changed(const Arguments& arguments);

  std::optional<State> state_;
  /// How many items have been given.
  std::size_t count_ = 0;
};

}  // namespace rung::jinja
