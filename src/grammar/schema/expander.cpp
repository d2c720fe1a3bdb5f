#include "grammar/schema/expander.h"

#include <algorithm>
#include <iterator>

#include <nlohmann/json.hpp>

#include "grammar/schema/keywords.h"
#include "grammar/time_limit.h"

namespace rung::schema {
namespace {

using enum Reading;

constexpr int kMaxDepth = 256;
constexpr std::size_t kMaxShapes = 4096;
/// Each dependency doubles the shapes.
constexpr std::size_t kMaxDependentShapes = 64;

template <typename Step>
Shapes replace_each(const Shapes& shapes, const Step& step) {
  Shapes replaced;
  for (const Shape& shape : shapes) {
    add_shapes(replaced, step(shape));
  }
  return replaced;
}

Shapes with_unenforced(Shapes shapes, const Keyword& keyword) {
  for (Shape& shape : shapes) {
    shape.unenforced.push_back(keyword);
  }
  return shapes;
}

}  // namespace

void add_shapes(Shapes& shapes, Shapes more) {
  if (shapes.size() + more.size() > kMaxShapes) {
    fail(ErrorKind::kInvalidRequest,
         "it is too large: its `anyOf`, `oneOf` and `if` give one value more than {} shapes",
         kMaxShapes);
  }
  std::ranges::move(more, std::back_inserter(shapes));
}

Expander::Level::Level(Expander& expander, Node schema) : expander_(expander) {
  stop_if_abandoned();
  if (!schema->is_object() && !schema->is_boolean()) {
    expander.document_.refuse(schema, "a schema: an object, true or false");
  }
  if (expander.depth_ == kMaxDepth) {
    expander.document_.refuse(schema, "a schema whose `$ref`s do not go round in a circle");
  }
  ++expander.depth_;
}

const Shapes& Expander::expand(const Terms& terms, Reading reading) {
  const std::tuple key(terms, reading, levels_looked_into_);
  if (const auto known = expansions_.find(key); known != expansions_.end()) {
    return known->second;
  }
  Shapes shapes(1);
  for (const Term& term : terms) {
    if (!term.is_negated) {
      shapes = apply(std::move(shapes), term.schema, reading);
    }
  }
  // Negations come last, since the more is known of a shape, the less it takes to break a schema.
  for (const Term& term : terms) {
    if (term.is_negated && reading == kNarrow) {
      shapes = negate(shapes, term.schema).shapes;
    }
  }
  return expansions_.emplace(key, std::move(shapes)).first->second;
}

Shapes Expander::apply(Shapes shapes, Node schema, Reading reading) {
  Shapes narrowed;
  for (Shape& shape : shapes) {
    add_shapes(narrowed,
               schema == nullptr ? Shapes{shape} : apply(std::move(shape), schema, reading));
  }
  return narrowed;
}

Shapes Expander::apply(Shape shape, Node schema, Reading reading) {
  const Level level(*this, schema);
  if (schema->is_boolean()) {
    return schema->get<bool>() ? Shapes{std::move(shape)} : Shapes();
  }
  if (document_.ignores_siblings_of_ref() && find_member(schema, "$ref") != nullptr) {
    return apply_reference({std::move(shape)}, schema, reading);
  }
  intersect(shape, read_simple_keywords(document_, schema));
  if (shape.types == 0 || (shape.values && shape.values->empty())) {
    return {};
  }
  const std::size_t own_index = shape.containers.size();
  if (is_container(schema)) {
    shape.containers.push_back({schema});
  }

  Shapes shapes = apply_reference({std::move(shape)}, schema, reading);
  for (const Node part : read_items(document_, schema, "allOf")) {
    shapes = apply(std::move(shapes), part, reading);
  }
  const auto if_present = [&](std::string_view keyword, const auto& step) {
    if (find_member(schema, keyword) != nullptr) {
      shapes = replace_each(shapes, step);
    }
  };
  if_present("anyOf", [&](const Shape& each) {
    return apply_any_of(each, read_items(document_, schema, "anyOf"), reading);
  });
  if_present("oneOf", [&](const Shape& each) {
    return reading == kNarrow ? apply_one_of(each, schema)
                              : apply_any_of(each, read_items(document_, schema, "oneOf"), kWide);
  });
  if (reading == kNarrow) {
    if_present("if", [&](const Shape& each) { return apply_condition(each, schema); });
    for (const char* keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
      if_present(keyword,
                 [&](const Shape& each) { return apply_dependencies(each, schema, keyword); });
    }
    if_present("not", [&](const Shape& each) { return apply_not(each, schema); });
  }
  if (is_container(schema)) {
    for (Shape& each : shapes) {
      each.containers[own_index].nested = each.containers.size() - own_index - 1;
    }
  }
  return shapes;
}

Shapes Expander::apply_reference(Shapes shapes, Node schema, Reading reading) {
  const Node reference = find_member(schema, "$ref");
  if (reference == nullptr) {
    return shapes;
  }
  const Node target = document_.resolve(reference);
  return target != nullptr ? apply(std::move(shapes), target, reading)
                           : with_unenforced(std::move(shapes), {"$ref", schema});
}

Shapes Expander::apply_any_of(const Shape& shape, const std::vector<Node>& branches,
                              Reading reading) {
  Shapes shapes;
  for (const Node branch : branches) {
    add_shapes(shapes, apply(shape, branch, reading));
  }
  return shapes;
}

Shapes Expander::apply_one_of(const Shape& shape, Node schema) {
  const std::vector<Node> branches = read_items(document_, schema, "oneOf");
  Shapes shapes;
  for (const Node branch : branches) {
    Shapes chosen = apply(shape, branch, kNarrow);
    bool has_lost_values = false;
    for (const Node other : branches) {
      if (other != branch && !chosen.empty()) {
        Negation negation = negate(chosen, other);
        chosen = std::move(negation.shapes);
        has_lost_values |= negation.has_lost_values;
      }
    }
    // A branch must not vanish unannounced just because it could not be told from the others.
    if (chosen.empty() && has_lost_values) {
      return with_unenforced(apply_any_of(shape, branches, kNarrow), {"oneOf", schema});
    }
    add_shapes(shapes, std::move(chosen));
  }
  return shapes;
}

Shapes Expander::apply_not(const Shape& shape, Node schema) {
  Negation negation = negate({shape}, find_member(schema, "not"));
  if (negation.shapes.empty() && negation.has_lost_values) {
    return with_unenforced({shape}, {"not", schema});
  }
  return std::move(negation.shapes);
}

Shapes Expander::apply_condition(const Shape& shape, Node schema) {
  const Node condition = find_member(schema, "if");
  const Negation failing = negate({shape}, condition);
  if (failing.shapes.empty() && failing.has_lost_values) {
    return with_unenforced({shape}, {"if", schema});
  }
  Shapes shapes = apply(apply(shape, condition, kNarrow), find_member(schema, "then"), kNarrow);
  add_shapes(shapes, apply(failing.shapes, find_member(schema, "else"), kNarrow));
  std::erase_if(shapes, [this](const Shape& each) { return is_surely_empty(each, kNarrow); });
  return shapes;
}

Shapes Expander::apply_dependencies(const Shape& shape, Node schema, std::string_view keyword) {
  Shapes shapes = {shape};
  for (const auto& dependency : read_members(document_, schema, keyword)) {
    shapes = replace_each(shapes, [&](const Shape& each) {
      const auto [name, needs] = dependency;
      Shapes both = {each};
      both[0].types &= kObject;
      both[0].required.push_back(name);
      if (needs->is_array()) {
        std::ranges::copy(read_names(document_, needs), std::back_inserter(both[0].required));
      } else {
        both = apply(std::move(both), needs, kNarrow);
      }
      both.emplace_back(each).forbidden.push_back(name);
      std::erase_if(both, [this](const Shape& one) { return is_surely_empty(one, kNarrow); });
      return both;
    });
    if (shapes.size() > kMaxDependentShapes) {
      return with_unenforced({shape}, {keyword, schema, kObject});
    }
  }
  return shapes;
}

}  // namespace rung::schema
