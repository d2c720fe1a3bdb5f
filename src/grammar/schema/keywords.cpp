#include "grammar/schema/keywords.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

namespace rung::schema {
namespace {

constexpr std::string_view kContainerKeywords[] = {
    "additionalProperties", "items",         "patternProperties", "prefixItems",
    "properties",           "propertyNames", "unevaluatedItems",  "unevaluatedProperties"};

Types read_type(const Document& document, Node name) {
  static const std::map<std::string, Types> types = {
      {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
      {"string", kString}, {"array", kArray},     {"object", kObject}};
  const auto found = name->is_string() ? types.find(name->get<std::string>()) : types.end();
  if (found == types.end()) {
    document.refuse(name, "null, boolean, integer, number, string, array or object");
  }
  return found->second;
}

Types read_types(const Document& document, Node type) {
  if (!type->is_array()) {
    return read_type(document, type);
  }
  Types types = 0;
  for (const OrderedJson& name : *type) {
    types |= read_type(document, &name);
  }
  return types;
}

void keep_common_values(Shape& shape, const std::vector<Node>& values) {
  if (!shape.values) {
    shape.values = values;
    return;
  }
  std::set<std::string> allowed;
  for (const Node value : values) {
    allowed.insert(identity_of(value));
  }
  std::erase_if(*shape.values, [&](Node value) { return !allowed.contains(identity_of(value)); });
}

Counts read_counts(const Document& document, Node schema, std::string_view noun) {
  const auto read = [&](std::string_view side) -> std::optional<std::int64_t> {
    const Node count = find_member(schema, fmt::format("{}{}", side, noun));
    if (count == nullptr) {
      return std::nullopt;
    }
    if (type_of(count) != kInteger || number_of(count) < 0) {
      document.refuse(count, "a whole number, and not negative");
    }
    constexpr long double kMoreThanAnyAnswer = 1e9;
    return static_cast<std::int64_t>(std::min(number_of(count), kMoreThanAnyAnswer));
  };
  return {.least = read("min").value_or(0), .most = read("max")};
}

void read_bounds(const Document& document, Node schema, bool is_lower, Shape& shape) {
  const Node inclusive = find_member(schema, is_lower ? "minimum" : "maximum");
  Node exclusive = find_member(schema, is_lower ? "exclusiveMinimum" : "exclusiveMaximum");
  // In draft 4 it is a switch on the other keyword.
  const bool is_switch = exclusive != nullptr && exclusive->is_boolean();
  const bool is_switched_on = is_switch && exclusive->get<bool>();
  exclusive = is_switch ? nullptr : exclusive;
  for (const Node limit : {inclusive, exclusive}) {
    if (limit != nullptr && !limit->is_number()) {
      document.refuse(limit, "a number");
    }
    if (limit != nullptr) {
      shape.bounds.push_back({limit, is_lower, limit == exclusive || is_switched_on});
    }
  }
}

void read_string_keywords(const Document& document, Node schema, Shape& shape) {
  for (const std::string_view keyword : {"pattern", "format"}) {
    const Node text = find_member(schema, keyword);
    if (text != nullptr && !text->is_string()) {
      document.refuse(text, "a string");
    }
    if (text != nullptr && keyword == "pattern") {
      shape.patterns.push_back({schema});
    } else if (text != nullptr) {
      shape.formats.push_back({keyword, schema, kString});
    }
  }
}

/// These depend on all that came before in a value, which a grammar does not remember.
void note_unenforceable(Node schema, Shape& shape) {
  const Node unique = find_member(schema, "uniqueItems");
  if (unique != nullptr && *unique != false && shape.items.most.value_or(2) > 1) {
    shape.unenforced.push_back({"uniqueItems", schema, kArray});
  }
  const bool has_contains = find_member(schema, "contains") != nullptr;
  for (const std::string_view keyword : {"contains", "minContains", "maxContains"}) {
    if (has_contains && find_member(schema, keyword) != nullptr) {
      shape.unenforced.push_back({keyword, schema, kArray});
    }
  }
  for (const std::string_view keyword :
       {"$dynamicRef", "$recursiveRef", "disallow", "divisibleBy", "extends"}) {
    if (find_member(schema, keyword) != nullptr) {
      shape.unenforced.push_back({keyword, schema});
    }
  }
}

template <typename Item>
void append(std::vector<Item>& list, const std::vector<Item>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

Shape read_simple_keywords(const Document& document, Node schema) {
  Shape shape;
  if (const Node type = find_member(schema, "type")) {
    shape.types = read_types(document, type);
  }
  if (find_member(schema, "enum") != nullptr) {
    shape.values = read_items(document, schema, "enum");
  }
  if (const Node constant = find_member(schema, "const")) {
    keep_common_values(shape, {constant});
  }
  read_bounds(document, schema, true, shape);
  read_bounds(document, schema, false, shape);
  if (const Node divisor = find_member(schema, "multipleOf")) {
    if (!divisor->is_number() || number_of(divisor) <= 0) {
      document.refuse(divisor, "a number above zero");
    }
    shape.divisors.push_back({"multipleOf", schema, kNumber});
  }
  read_string_keywords(document, schema, shape);
  shape.length = read_counts(document, schema, "Length");
  shape.items = read_counts(document, schema, "Items");
  shape.members = read_counts(document, schema, "Properties");
  shape.counted_by = schema;

  // Draft 3 wrote `"required": true` in the property itself, and people still do.
  if (const Node required = find_member(schema, "required"); required != nullptr) {
    if (!required->is_boolean()) {
      shape.required = read_names(document, required);
    } else if (required->get<bool>()) {
      shape.unenforced.push_back({"required", schema});
    }
  }
  note_unenforceable(schema, shape);
  return shape;
}

void intersect(Shape& shape, const Shape& simple) {
  shape.types &= simple.types;
  if (simple.values) {
    keep_common_values(shape, *simple.values);
  }
  append(shape.bounds, simple.bounds);
  append(shape.divisors, simple.divisors);
  append(shape.patterns, simple.patterns);
  append(shape.formats, simple.formats);
  append(shape.required, simple.required);
  append(shape.unenforced, simple.unenforced);
  for (const auto counts : {&Shape::length, &Shape::items, &Shape::members}) {
    const auto [least, most] = simple.*counts;
    (shape.*counts).raise_least(least);
    if (most) {
      (shape.*counts).lower_most(*most);
    }
    shape.counted_by = least > 0 || most ? simple.counted_by : shape.counted_by;
  }
}

bool is_container(Node schema) {
  return std::ranges::any_of(kContainerKeywords, [schema](std::string_view keyword) {
    return find_member(schema, keyword) != nullptr;
  });
}

std::vector<std::pair<std::string_view, Node>> read_members(const Document& document, Node schema,
                                                            std::string_view keyword) {
  std::vector<std::pair<std::string_view, Node>> members;
  if (const Node object = find_member(schema, keyword)) {
    if (!object->is_object()) {
      document.refuse(object, "an object");
    }
    for (const auto& [name, value] : object->get_ref<const OrderedJson::object_t&>()) {
      members.emplace_back(name, &value);
    }
  }
  return members;
}

std::vector<Node> read_items(const Document& document, Node schema, std::string_view keyword) {
  std::vector<Node> items;
  if (const Node list = find_member(schema, keyword)) {
    if (!list->is_array()) {
      document.refuse(list, "a list");
    }
    for (const OrderedJson& item : *list) {
      items.push_back(&item);
    }
  }
  return items;
}

std::vector<std::string_view> read_names(const Document& document, Node list) {
  const auto is_name = [](const OrderedJson& item) { return item.is_string(); };
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), is_name)) {
    document.refuse(list, "a list of names");
  }
  std::vector<std::string_view> names;
  for (const OrderedJson& name : *list) {
    names.emplace_back(name.get_ref<const std::string&>());
  }
  return names;
}

Types type_of(Node value) {
  if (value->is_number()) {
    return number_of(value) == std::trunc(number_of(value)) ? kInteger : kFraction;
  }
  if (value->is_structured()) {
    return value->is_array() ? kArray : kObject;
  }
  if (value->is_string()) {
    return kString;
  }
  return value->is_boolean() ? kBoolean : kNull;
}

std::string identity_of(Node value) {
  if (!value->is_structured()) {
    // Adding zero turns -0 into 0.
    return value->is_number() ? fmt::format("{}", number_of(value) + 0) : dump_json(*value);
  }
  std::set<std::string> entries;
  for (const auto& entry : value->items()) {
    entries.insert(dump_json(OrderedJson(entry.key())) + identity_of(&entry.value()));
  }
  std::string identity = value->is_array() ? "[" : "{";
  for (const std::string& entry : entries) {
    identity += entry + ",";
  }
  return identity + "}";
}

long double number_of(Node value) {
  if (value->is_number_unsigned()) {
    return value->get<std::uint64_t>();
  }
  if (value->is_number_integer()) {
    return value->get<std::int64_t>();
  }
  return value->get<double>();
}

}  // namespace rung::schema
