// Each instruction set's table. Call one only if the CPU has that set: dispatch.cpp checks.
#pragma once

#include "kernels/kernels.h"

namespace rung {

const Kernels& scalar_kernels();
const Kernels& avx2_kernels();
const Kernels& avx512_kernels();

}  // namespace rung
