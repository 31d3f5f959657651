// Copies of tensors in another order. Floats keep their format; anything else becomes F32.
#pragma once

#include <cstdint>
#include <vector>

#include "tensor/random_tensor.h"
#include "tensor/tensor.h"

namespace culet {

OwnedTensor OwnedFloats(std::vector<float> values, int64_t rows = 1);

OwnedTensor DecodedCopy(const Tensor& tensor);

// Reads each row as a matrix of `outer` rows, and transposes that.
OwnedTensor TransposeEachRow(const Tensor& tensor, int64_t outer);

// The even rows, then the odd ones.
OwnedTensor SeparateAlternateRows(const Tensor& tensor);

}  // namespace culet
