// Which product kernel takes how many rows, and in what grid. The choice changes no bit.
#pragma once

#include "backend/cuda/context.h"

namespace culet::cuda {

KernelName ProductKernel(const TileCoding& coding, bool in_floats);

// How the slots of a step are grouped by expert.
struct Grouping {
  Grouping(int slots, int experts, bool in_floats);

  int rows = 0;  // Of a group, at most.
  int groups = 0;
};

// Sets `arguments.block_tiles`. `grouping` is null unless the product is the experts'.
Launch ProductLaunch(ProductArguments arguments, bool in_floats, const Grouping* grouping,
                     int processors);

}  // namespace culet::cuda
