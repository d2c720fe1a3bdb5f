// 16-bit floats, converted without any special instruction.
#pragma once

#include <cstdint>

namespace rung {

/// The bits of an IEEE 754 binary16.
using Half = std::uint16_t;

/// The top half of a float's bits.
using BrainFloat = std::uint16_t;

float half_to_float(Half half);
float brain_float_to_float(BrainFloat value);

/// Both round to nearest, ties to even, and keep NaN and infinity.
Half float_to_half(float value);
BrainFloat float_to_brain_float(float value);

}  // namespace rung
