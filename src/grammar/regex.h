// Turns a regular expression into an automaton.
#pragma once

#include <string_view>

#include "grammar/automaton.h"

namespace rung {

/// Where exactness is out of reach, which way to err. ECMAScript and Python disagree on `\d`, `\w`,
/// `\s`, `.` and `$`, for example, and an answer should be valid for both.
enum class Reading {
  kNarrow,  // only what is surely allowed
  kWide,    // all that is possibly allowed
};

inline Reading opposite(Reading reading) {
  return reading == Reading::kNarrow ? Reading::kWide : Reading::kNarrow;
}

/// The strings that `pattern` matches as a whole. Throws AutomatonError.
Automaton match_whole(std::string_view pattern);

/// The strings that hold a match somewhere, as JSON Schema's `pattern` means it.
Automaton match_anywhere(std::string_view pattern, Reading reading);

}  // namespace rung
