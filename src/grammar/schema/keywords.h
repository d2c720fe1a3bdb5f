// Reads and checks the keywords of one schema that need no other schema to be understood.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "grammar/schema/shape.h"

namespace rung::schema {

/// The shape that those keywords alone describe. It has no containers. Throws on a malformed one.
Shape read_simple_keywords(const Document& document, Node schema);

/// Narrows `shape` to what `simple`, from the function above, also allows.
void intersect(Shape& shape, const Shape& simple);

/// Whether `schema` says anything of members or items.
bool is_container(Node schema);

/// The members of the object, or the items of the list, that `schema` has under `keyword`.
std::vector<std::pair<std::string_view, Node>> read_members(const Document& document, Node schema,
                                                            std::string_view keyword);
std::vector<Node> read_items(const Document& document, Node schema, std::string_view keyword);
std::vector<std::string_view> read_names(const Document& document, Node list);

Types type_of(Node value);

/// The same for two values exactly if JSON Schema calls them equal.
std::string identity_of(Node value);

/// Exact for every 64-bit integer and every double.
long double number_of(Node value);

}  // namespace rung::schema
