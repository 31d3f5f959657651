// Rounds float weights to the coding that BoundedRun describes.
#pragma once

#include <span>

#include "backend/cpu/layouts.h"

namespace culet::cpu {

// Everything but `data`. The columns are rounded up to whole blocks.
PackedMatrix DescribeBounded(int rows, int cols);

// `values` has matrix.cols. A row with a value that is not finite gives NaN.
void PackBoundedRow(std::span<const float> values, const PackedMatrix& matrix, int row);

}  // namespace culet::cpu
