// A value fails a schema if it breaks any one keyword, so each keyword gives shapes of its own.
// Where a breach cannot be written as a shape it is left out, which loses values but admits no
// wrong one.
#include <algorithm>

#include <nlohmann/json.hpp>

#include "grammar/schema/expander.h"
#include "grammar/schema/keywords.h"

namespace rung::schema {
namespace {

using enum Reading;

/// The branches of a `oneOf` multiply these. The plainest breaches come first, and are kept.
constexpr std::size_t kMaxBreaches = 16;

Shape& add_breach(Shapes& breaches, const Shape& shape, Types types) {
  Shape& breach = breaches.emplace_back(shape);
  breach.types &= types;
  return breach;
}

void break_values(const Shape& shape, const std::vector<Node>& values, Shapes& breaches,
                  bool& has_lost_values) {
  Shape& breach = add_breach(breaches, shape, kAnyType);
  for (const Node value : values) {
    if (value->is_structured()) {
      has_lost_values = true;
      breach.types &= ~type_of(value);
    } else {
      breach.excluded_values.push_back(value);
    }
  }
}

void break_counts(const Shape& shape, const Shape& simple, Shapes& breaches) {
  const std::pair<Counts Shape::*, Types> kinds[] = {
      {&Shape::length, kString}, {&Shape::items, kArray}, {&Shape::members, kObject}};
  for (const auto& [counts, type] : kinds) {
    const auto [least, most] = simple.*counts;
    if (least > 0) {
      (add_breach(breaches, shape, type).*counts).lower_most(least - 1);
      breaches.back().counted_by = simple.counted_by;
    }
    if (most) {
      (add_breach(breaches, shape, type).*counts).raise_least(*most + 1);
      breaches.back().counted_by = simple.counted_by;
    }
  }
}

}  // namespace

Expander::Negation Expander::negate(const Shapes& shapes, Node schema) {
  Negation result;
  for (const Shape& shape : shapes) {
    const auto is_empty = [this](const Shape& both) { return is_surely_empty(both, kWide); };
    if (std::ranges::all_of(apply(shape, schema, kWide), is_empty)) {
      add_shapes(result.shapes, {shape});
      continue;
    }
    Negation breaches;
    negate(shape, schema, breaches);
    result.has_lost_values |= breaches.has_lost_values;
    std::erase_if(breaches.shapes,
                  [this](const Shape& breach) { return is_surely_empty(breach, kNarrow); });
    const std::size_t room = std::max<std::size_t>(kMaxBreaches / shapes.size(), 1);
    result.has_lost_values |= breaches.shapes.size() > room;
    breaches.shapes.resize(std::min(breaches.shapes.size(), room));
    for (Shape& breach : breaches.shapes) {
      for (std::size_t index = shape.containers.size(); index < breach.containers.size(); ++index) {
        breach.containers[index].counts_as_evaluating = false;
      }
    }
    add_shapes(result.shapes, std::move(breaches.shapes));
  }
  return result;
}

void Expander::negate(const Shape& shape, Node schema, Negation& result) {
  const Level level(*this, schema);
  Shapes& breaches = result.shapes;
  if (schema->is_boolean()) {
    add_breach(breaches, shape, schema->get<bool>() ? 0 : kAnyType);
    return;
  }
  if (const Node reference = find_member(schema, "$ref")) {
    if (const Node target = document_.resolve(reference)) {
      negate(shape, target, result);
    } else {
      result.has_lost_values = true;
    }
    if (document_.ignores_siblings_of_ref()) {
      return;
    }
  }
  const Shape simple = read_simple_keywords(document_, schema);
  add_breach(breaches, shape, ~simple.types);
  if (simple.values) {
    break_values(shape, *simple.values, breaches, result.has_lost_values);
  }
  for (const std::string_view name : simple.required) {
    add_breach(breaches, shape, kObject).forbidden.push_back(name);
  }
  for (const auto& [limit, is_lower, is_exclusive] : simple.bounds) {
    add_breach(breaches, shape, kNumber).bounds.push_back({limit, !is_lower, !is_exclusive});
  }
  if (!simple.patterns.empty()) {
    const Term negated = {.schema = schema, .is_negated = true};
    const bool is_supported = find_pattern(negated, kNarrow) != nullptr;
    add_breach(breaches, shape, is_supported ? kString : 0).patterns.push_back(negated);
    result.has_lost_values |= !is_supported;
  }
  break_counts(shape, simple, breaches);
  negate_members(shape, schema, result);
  negate_items(shape, schema, result);
  negate_applicators(shape, schema, result);

  result.has_lost_values |=
      !simple.divisors.empty() || !simple.formats.empty() || !simple.unenforced.empty();
  for (const char* keyword :
       {"additionalProperties", "dependencies", "dependentRequired", "dependentSchemas",
        "patternProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties"}) {
    result.has_lost_values |= find_member(schema, keyword) != nullptr;
  }
}

void Expander::negate_members(const Shape& shape, Node schema, Negation& result) {
  if ((shape.types & kObject) == 0) {
    return;
  }
  const Shape other = {.containers = {{schema}}};
  const auto break_member = [&](std::string_view name) {
    for (const Term& term : terms_of_member(other, name, kWide)) {
      Shape& breach = add_breach(result.shapes, shape, kObject);
      breach.required.push_back(name);
      breach.member_terms.emplace_back(name, Term{.schema = term.schema, .is_negated = true});
    }
  };
  const std::vector<std::string_view> own_names = declared_names(shape);
  std::ranges::for_each(own_names, break_member);

  // Adding a member of the wrong kind is valid too, but no one's idea of an answer: a last resort.
  const auto can_be_object = [this](const Shape& breach) {
    return (breach.types & kObject) != 0 && !is_surely_empty(breach, kNarrow);
  };
  const bool is_needed = std::ranges::none_of(result.shapes, can_be_object);
  for (const std::string_view name : declared_names(other)) {
    if (std::ranges::count(own_names, name) == 0 && is_needed) {
      break_member(name);
    }
    result.has_lost_values |= !is_needed;
  }
}

void Expander::negate_items(const Shape& shape, Node schema, Negation& result) {
  const Shape other = {.containers = {{schema}}};
  for (std::size_t index = 0; index <= count_special_items(other); ++index) {
    for (const Term& term : terms_of_item(other, index, kWide)) {
      Shape& breach = add_breach(result.shapes, shape, kArray);
      breach.items.raise_least(static_cast<std::int64_t>(index) + 1);
      breach.item_terms.emplace_back(index, Term{.schema = term.schema, .is_negated = true});
      result.has_lost_values = true;  // a later item might have been the wrong one
    }
  }
}

void Expander::negate_applicators(const Shape& shape, Node schema, Negation& result) {
  const auto keep = [&result](Negation negation) {
    result.has_lost_values |= negation.has_lost_values;
    add_shapes(result.shapes, std::move(negation.shapes));
  };
  for (const Node part : read_items(document_, schema, "allOf")) {
    keep(negate({shape}, part));
  }
  for (const std::string_view keyword : {"anyOf", "oneOf"}) {
    if (find_member(schema, keyword) != nullptr) {
      // Fitting two branches would break a `oneOf` as well.
      Negation none = {.shapes = {shape}, .has_lost_values = keyword == "oneOf"};
      for (const Node branch : read_items(document_, schema, keyword)) {
        Negation step = negate(none.shapes, branch);
        none = {std::move(step.shapes), none.has_lost_values || step.has_lost_values};
      }
      keep(std::move(none));
    }
  }
  if (const Node negated = find_member(schema, "not")) {
    add_shapes(result.shapes, apply(shape, negated, kNarrow));
  }
  if (const Node condition = find_member(schema, "if")) {
    if (const Node consequence = find_member(schema, "then")) {
      keep(negate(apply(shape, condition, kNarrow), consequence));
    }
    if (const Node alternative = find_member(schema, "else")) {
      const Negation failing = negate({shape}, condition);
      result.has_lost_values |= failing.has_lost_values;
      keep(negate(failing.shapes, alternative));
    }
  }
}

}  // namespace rung::schema
