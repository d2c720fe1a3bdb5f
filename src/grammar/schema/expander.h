// Expands schemas into shapes, and answers questions about those.
//
// Read narrowly, the shapes allow only valid values, apart from the keywords that they list as
// unenforced; answers are generated from these. Read widely, they allow every valid value, which is
// what it takes to prove that two schemas have none in common.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "grammar/regex.h"
#include "grammar/schema/shape.h"

namespace rung::schema {

class Expander {
 public:
  explicit Expander(const Document& document) : document_(document) {}

  /// Valid for as long as the expander.
  const Shapes& expand(const Terms& terms, Reading reading);

  // expander_questions.cpp

  /// Keywords that could not be checked are added to `unchecked`.
  bool admits(const Shape& shape, Node value, Reading reading, std::vector<Keyword>& unchecked);
  bool admits(const Terms& terms, Node value, Reading reading, std::vector<Keyword>& unchecked);

  /// The names in `properties` in their order, and then the others that are required.
  std::vector<std::string_view> declared_names(const Shape& shape) const;

  /// What the member `name` must satisfy.
  Terms terms_of_member(const Shape& shape, std::string_view name, Reading reading);
  /// The same for an undeclared member, whose name matches just these of `patternProperties`.
  Terms terms_of_other_member(const Shape& shape, const std::vector<Node>& matched_schemas) const;
  Terms terms_of_names(const Shape& shape) const;

  /// From this index on, all items have the same terms.
  std::size_t count_special_items(const Shape& shape) const;
  Terms terms_of_item(const Shape& shape, std::size_t index, Reading reading) const;

  /// Null if the pattern is not supported.
  const Automaton* find_pattern(std::string_view pattern, Reading reading);
  const Automaton* find_pattern(const Term& pattern, Reading reading);

 private:
  /// The values of a shape that fail a schema.
  struct Negation {
    Shapes shapes;
    bool has_lost_values = false;
  };

  Shapes apply(Shapes shapes, Node schema, Reading reading);
  Shapes apply(Shape shape, Node schema, Reading reading);
  Shapes apply_reference(Shapes shapes, Node schema, Reading reading);
  Shapes apply_any_of(const Shape& shape, const std::vector<Node>& branches, Reading reading);
  Shapes apply_one_of(const Shape& shape, Node schema);
  Shapes apply_not(const Shape& shape, Node schema);
  Shapes apply_condition(const Shape& shape, Node schema);
  Shapes apply_dependencies(const Shape& shape, Node schema, std::string_view keyword);

  // expander_negation.cpp
  Negation negate(const Shapes& shapes, Node schema);
  void negate(const Shape& shape, Node schema, Negation& result);
  void negate_members(const Shape& shape, Node schema, Negation& result);
  void negate_items(const Shape& shape, Node schema, Negation& result);
  void negate_applicators(const Shape& shape, Node schema, Negation& result);

  // expander_questions.cpp
  bool is_surely_empty(const Shape& shape, Reading reading);
  bool has_impossible_part(const Shape& shape, Types type, Reading reading);
  bool admits_string(const Shape& shape, Node value, Reading reading,
                     std::vector<Keyword>& unchecked);
  bool admits_object(const Shape& shape, Node value, Reading reading,
                     std::vector<Keyword>& unchecked);

  /// Counts one more level of `apply` or `negate` for as long as it lives.
  class Level;

  const Document& document_;
  int depth_ = 0;
  int levels_looked_into_ = 0;
  std::map<std::tuple<Terms, Reading, int>, Shapes> expansions_;
  std::map<std::tuple<std::string_view, Reading, bool>, std::optional<Automaton>> patterns_;
};

class Expander::Level {
 public:
  /// Throws if `schema` is none, or if the levels go round in a circle.
  Level(Expander& expander, Node schema);
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --expander_.depth_; }

 private:
  Expander& expander_;
};

/// Moves `more` to the end of `shapes`. Throws if they get too many.
void add_shapes(Shapes& shapes, Shapes more);

}  // namespace rung::schema
