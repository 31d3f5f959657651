// Random weights in any format, for benchmarks and tests.
#pragma once

#include <cstdint>
#include <memory>

#include "tensor/tensor.h"

namespace culet {

struct OwnedTensor {
  Tensor view;
  std::shared_ptr<const void> storage;
};

// Valid blocks with every code and multiplier equally likely, and scales of varied size and both
// signs. The values have about zero mean and the given standard deviation. Of `mlx`, which counts
// for kMlxAffine and kW4A16, the pointers are ignored; bits default to 4 and the group to 64.
OwnedTensor RandomTensor(Format format, int64_t rows, int64_t cols, float deviation, uint64_t seed,
                         MlxGroups mlx = {});

}  // namespace culet
