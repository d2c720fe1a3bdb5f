// Runs a template's statements to produce its text.
#pragma once

#include "text/jinja/dict.h"
#include "text/jinja/syntax.h"

namespace rung::jinja {

/// Needs a Budget on this thread. Throws kInvalidRequest.
Text render(const Program& program, const Dict& variables);

}  // namespace rung::jinja
