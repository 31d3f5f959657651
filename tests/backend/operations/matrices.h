// Matrices in every format, and their products in float64.
#pragma once

#include <cmath>
#include <vector>

#include "backend/operations/harness.h"
#include "tensor/half.h"
#include "tensor/quantise.h"
#include "tensor/random_tensor.h"

namespace culet {

// Rows that fill no whole strip, in every format.
inline std::vector<OwnedTensor> EveryFormat(int rows, int cols) {
  std::vector<OwnedTensor> tensors;
  tensors.reserve(kFormatCount);
  for (int format = 0; format < static_cast<int>(Format::kMlxAffine); ++format) {
    tensors.push_back(RandomTensor(static_cast<Format>(format), rows, cols, 0.05F, format));
  }
  for (const int bits : {2, 3, 4, 5, 6, 8}) {
    for (const auto& [group, scales] :
         {std::pair{32, Format::kF32}, {64, Format::kBf16}, {128, Format::kF16}}) {
      tensors.push_back(
          RandomTensor(Format::kMlxAffine, rows, cols, 0.05F, bits, {bits, group, scales}));
    }
  }
  for (const Format format : {Format::kMlxMxfp4, Format::kMlxNvfp4, Format::kMlxMxfp8}) {
    tensors.push_back(RandomTensor(format, rows, cols, 0.05F, 1));
  }
  for (const MlxGroups& groups : {MlxGroups{4, 32}, MlxGroups{4, 128, Format::kF32}}) {
    tensors.push_back(RandomTensor(Format::kW4A16, rows, cols, 0.05F, 2, groups));
  }
  const OwnedTensor floats = RandomTensor(Format::kF16, rows, cols, 0.05F, 3);
  for (const Format format : {Format::kQ4_0, Format::kQ8_0, Format::kQ6_K}) {
    tensors.push_back({QuantisedView(floats.view, format), floats.storage});
  }
  return tensors;
}

struct Expected {
  double value = 0;
  double size = 0;  // The sum of the terms' magnitudes, which bounds the rounding error.
};

inline std::vector<Expected> Multiply(const Tensor& weight, const float* x) {
  std::vector<Expected> out(weight.rows);
  Row row(weight.cols);
  for (int r = 0; r < weight.rows; ++r) {
    DecodeRow(weight, r, 0, row);
    for (int c = 0; c < weight.cols; ++c) {
      out[r].value += static_cast<double>(row[c]) * x[c];
      out[r].size += std::abs(row[c] * x[c]);
    }
  }
  return out;
}

// Puts every block of 32 on its own int8 grid, so that `fast` loses nothing either.
inline void SnapToInt8(Inputs& inputs) {
  for (float* block = inputs[0]; block < inputs[0] + inputs.values.size(); block += 32) {
    float peak = 0;
    for (int i = 0; i < 32; ++i) peak = std::max(peak, std::abs(block[i]));
    for (int i = 0; i < 32; ++i) block[i] = std::round(block[i] / peak * 127) * (peak / 127);
  }
}

inline Inputs SnappedToBf16(Inputs inputs) {
  for (float& value : inputs.values) value = Bf16ToFloat(FloatToBf16(value));
  return inputs;
}

inline void ExpectProducts(const Rows& outputs, const Tensor& weight, const Inputs& x) {
  for (int token = 0; token < x.rows; ++token) {
    const std::vector<Expected> expected = Multiply(weight, x[token]);
    for (int r = 0; r < weight.rows; ++r) {
      ASSERT_NEAR(outputs[token][r], expected[r].value, 2e-6 * expected[r].size)
          << FormatName(weight) << ", token " << token << ", row " << r;
    }
  }
}

}  // namespace culet
