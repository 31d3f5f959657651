// From a checkpoint's formats to the tiles of kernels/layouts.h. No weight changes its value,
// unless rounding is asked for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/cuda/kernels/layouts.h"
#include "tensor/tensor.h"

namespace culet::cuda {

// With `rounds`, floats become Q8_0.
TileCoding CodingOf(const Tensor& tensor, bool rounds);

// Holds only buffers.
class TilePacker {
 public:
  // For tensors of up to `max_cols` columns.
  explicit TilePacker(int max_cols);

  // Writes coding.TileBytes(source.cols) bytes. Rows past the tensor's end are zeros.
  void Pack(const Tensor& source, int64_t first_row, const TileCoding& coding, char* tile);

 private:
  void PackFloats(const Tensor& row, int place, const TileCoding& coding, char* tile);
  void PackCodes(const Tensor& row, int place, const TileCoding& coding, char* tile);

  std::vector<float> floats_;
  std::vector<uint16_t> halves_;
  std::vector<uint8_t> codes_;
  std::vector<std::byte> scales_[2];  // Scales and offsets.
  std::vector<int8_t> multipliers_[2];
};

}  // namespace culet::cuda
