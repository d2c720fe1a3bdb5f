// Reads the regular part of ECMAScript's regular expressions into a tree.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "grammar/regex.h"

namespace rung {

struct RegexNode {
  enum class Kind { kCharacter, kSequence, kChoice, kRepeat, kStart, kEnd, kAhead, kNotAhead };

  Kind kind = Kind::kSequence;
  CharacterSet characters;
  std::vector<RegexNode> children;
  int least = 0;
  std::optional<int> most;
};

/// The root is a kChoice of kSequences. Throws AutomatonError.
RegexNode parse_regex(std::string_view pattern, Reading reading);

}  // namespace rung
