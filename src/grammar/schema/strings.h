// The strings of a shape.
#pragma once

#include <string_view>
#include <vector>

#include "grammar/rules.h"
#include "grammar/schema/expander.h"

namespace rung::schema {

struct StringLayout {
  Spelling spelling = Spelling::kInJsonString;
  /// What follows the characters.
  std::string_view ending = "\"";
  /// If set, only these strings can be written here.
  const Automaton* allowed = nullptr;
};

/// The characters and the ending, with no opening quote. Adds to `unenforced` each keyword that it
/// could not follow.
Symbol add_strings(Rules& rules, Expander& expander, const Shape& shape, const StringLayout& layout,
                   std::vector<Keyword>& unenforced);

}  // namespace rung::schema
