// From float weights to GGUF's blocks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor/tensor.h"

namespace culet {

// Packed copies of quantised views outlive a run. Raise this with any change to the blocks.
inline constexpr int kQuantiserVersion = 1;

// `floats` as Q4_0, Q8_0 or Q6_K. Nothing is copied: blocks are made whenever the view is read, and
// are the same on every machine. A block whose values lie on a 4-bit grid already keeps that grid
// in Q4_0 and Q8_0. One that the format cannot hold decodes to values that are not finite.
Tensor QuantisedView(const Tensor& floats, Format format);

// Writes a quantised view's blocks for columns [first_col, first_col + cols), which cut none.
void QuantiseColumns(const Tensor& view, int64_t row, int64_t first_col, int64_t cols,
                     std::byte* blocks);

struct QuantisationError {
  double squared_error = 0;
  double squared_weights = 0;
  // Each quantised value, rounded to the source's format, is the source's value.
  bool exact = true;

  QuantisationError& operator+=(const QuantisationError& other);
  // The error's root mean square over the weights'. Not finite if a quantised value is not.
  double Relative() const;
};

// Writes all of a quantised view's blocks, view.TotalBytes(), and compares them with the source.
QuantisationError QuantiseAndMeasure(const Tensor& view, std::byte* blocks);

}  // namespace culet
