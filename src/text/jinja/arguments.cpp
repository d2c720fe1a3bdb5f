#include "text/jinja/arguments.h"

#include <algorithm>

#include "text/jinja/print.h"

namespace rung::jinja {

const Value* Arguments::find_named(std::string_view name) const {
  for (const auto& [key, value] : named) {
    Budget::spend_on_bytes(name.size());
    if (key.text().view() == name) {
      return &value;
    }
  }
  return nullptr;
}

Value Arguments::named_as_dict() const {
  const auto dict = std::make_shared<Dict>();
  for (const auto& [name, value] : named) {
    dict->set(name, value);
  }
  return dict;
}

Arguments Arguments::without_first(std::size_t count) const {
  if (positional.size() < count) {
    fault("the call needs at least {} positional arguments", count);
  }
  Budget::spend(named.size());
  return {positional.slice(count, 1, positional.size() - count), named};
}

Sequence Arguments::values() const {
  Sequence all = positional;
  for (const Dict::Entry& entry : named) {
    all.push_back(entry.value);
  }
  return all;
}

void Arguments::bind_into(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) {
    fault("the call takes at most {} arguments, but got {}", parameters.size(), positional.size());
  }
  const std::span<const Parameter> unfilled = parameters.subspan(positional.size());
  for (const Dict::Entry& entry : named) {
    const std::string_view name = entry.key.text().view();
    if (std::none_of(unfilled.begin(), unfilled.end(),
                     [&](const Parameter& parameter) { return parameter.name == name; })) {
      fault("the argument {} is unknown or given twice", quote(name));
    }
  }
  Budget::spend(parameters.size());
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const Parameter& parameter = parameters[index];
    if (index < positional.size()) {
      values[index] = positional[index];
    } else if (const Value* value = find_named(parameter.name)) {
      values[index] = *value;
    } else if (parameter.fallback) {
      values[index] = *parameter.fallback;
    } else {
      fault("the argument {} is missing", quote(parameter.name));
    }
  }
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::find_if(table.begin(), table.end(),
                                  [&](const Builtin& entry) { return entry.name == name; });
  return found == table.end() ? nullptr : &*found;
}

}  // namespace rung::jinja
