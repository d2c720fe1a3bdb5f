// Writes the rules for the shapes of one schema.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "grammar/json_schema.h"
#include "grammar/schema/expander.h"
#include "grammar/schema/strings.h"

namespace rung::schema {

/// How one object is spelled.
struct ObjectLayout {
  Symbols opening;
  Symbols separator;
  Symbols closing;
  Symbols empty;
  /// An undeclared name comes between these.
  Symbol before_name;
  StringLayout name;
  /// Null for JSON.
  const ValueTags* tags = nullptr;
};

class Writer {
 public:
  Writer(Rules& rules, const Document& document);

  /// Each ends the writer's work.
  SchemaRules write_json(Types types);
  SchemaRules write_tagged(const ValueTags& tags);

 private:
  /// The rule is defined later, so that a schema may hold itself.
  Symbol value_of(const Terms& terms, Types types = kAnyType);
  void add_values(Shape shape, Types types, Alternatives& alternatives);
  std::vector<Node> listed_values(const Shape& shape);
  void add_exactly(Node value, Symbols& symbols) const;
  Symbol add_arrays(const Shape& shape);
  SchemaRules finish(Symbol root);

  // writer_objects.cpp
  Symbol add_objects(const Shape& shape, const ObjectLayout& layout);
  Symbol add_member(const Shape& shape, std::string_view name, const ObjectLayout& layout);
  Symbol add_other_members(const Shape& shape, const ObjectLayout& layout);
  Symbol add_names(const Shape& shape, const Automaton& allowed, const ObjectLayout& layout);
  Symbol add_tagged_value(const Terms& terms, const TaggedValueKind& kind, const ValueTags& tags);
  /// Listed or not. `layout.allowed` must be set.
  Symbol add_any_strings(const Shape& shape, const StringLayout& layout);

  Rules& rules_;
  const Document& document_;
  Expander expander_;
  Symbol blank_;
  Symbols comma_;
  Symbol space_;
  ObjectLayout json_object_;
  std::map<std::pair<Terms, Types>, Symbol> values_;
  std::vector<std::pair<Terms, Types>> undefined_values_;
  std::vector<Keyword> unenforced_;
  SchemaRules result_;
};

/// The lists, one after another.
Symbols join(std::initializer_list<Symbols> lists);

}  // namespace rung::schema
