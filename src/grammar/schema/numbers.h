// The numbers of a shape, as the texts that spell them.
#pragma once

#include <vector>

#include "grammar/rules.h"
#include "grammar/schema/shape.h"

namespace rung::schema {

/// Adds to `unenforced` each `multipleOf` that it could not follow.
Symbol add_numbers(Rules& rules, const Shape& shape, std::vector<Keyword>& unenforced);

}  // namespace rung::schema
