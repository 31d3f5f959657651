#pragma once

#include "backend/cuda/emulator/warp.h"

namespace culet::cuda::emulator {

// Turns the operands that all lanes have left into their results.
void Complete(Stop stop, Warp& warp, bool multiply_wrongly);

}  // namespace culet::cuda::emulator
