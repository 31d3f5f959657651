// The formats whose rows are one little-endian stream of codes, with the scales kept apart.
#pragma once

#include <cstdint>

#include "tensor/codes.h"
#include "tensor/tensor.h"

namespace culet {

// SplitColumns for MLX's formats and W4A16.
void SplitStream(const Tensor& tensor, int64_t row, int64_t first_col, int64_t cols,
                 const RowCodes& out);

}  // namespace culet
