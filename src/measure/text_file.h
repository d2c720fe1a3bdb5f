// A text file as the tokens that a measurement runs on.
#pragma once

#include <string>
#include <vector>

#include "base/token.h"
#include "base/units.h"
#include "text/tokenizer.h"

namespace rung {

inline constexpr std::uint64_t kMaxTextBytes = 256 * kMiB;

/// The file is data, so nothing in it is a control token.
std::vector<Token> tokenize_as_data(const Tokenizer& tokenizer, std::string text);

}  // namespace rung
