// Text that remembers which of its bytes came from the user.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace rung {

struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// A chat template's output. A control token is recognised only where none of its bytes is the
/// user's, so text typed in a message cannot end a turn or start another.
struct MarkedText {
  std::string text;
  /// In order, not empty and not overlapping.
  std::vector<ByteRange> user_ranges;
};

}  // namespace rung
