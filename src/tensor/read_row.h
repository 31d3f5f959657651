#pragma once

#include <cstdint>
#include <span>

#include "tensor/tensor.h"

namespace culet {

// DecodeRow() for a table of which only scattered rows are ever wanted: it makes none of a mapped
// table resident, where one touch could map megabytes. What cannot be read comes out as NaN.
void ReadRow(const Tensor& table, int64_t row, int64_t first_col, std::span<float> out);

}  // namespace culet
