// A token's index in its model's vocabulary.
#pragma once

#include <cstdint>

namespace rung {

using Token = std::int32_t;

}  // namespace rung
