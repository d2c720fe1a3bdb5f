// Looking inside a value with `.`, `[]` and slices, by the rules of Jinja's sandbox.
#pragma once

#include "text/jinja/value.h"

namespace rung::jinja {

/// `subject.name` prefers a method to a key, so `schema.items` is the method even where the dict
/// has such a key. `subject[key]` prefers the key. Both give Undefined if there is neither.
Value get_attribute(const Value& subject, const Value& name);
Value get_item(const Value& subject, const Value& key);

/// Only methods and an object's attributes; never a key.
Value get_member(const Value& subject, const Text& name);

/// A bound that is left out is None.
Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step);

}  // namespace rung::jinja
