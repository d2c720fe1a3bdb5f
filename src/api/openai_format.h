// Reads what an OpenAI request says of its answer's format, in each spelling that servers take.
#pragma once

#include <optional>

#include "api/fields.h"
#include "chat/request.h"

namespace rung {

/// `fields` are the members of the request. Throws if it gives more than one format.
std::optional<OutputFormat> read_output_format(Fields& fields, IgnoredFields& ignored);

}  // namespace rung
