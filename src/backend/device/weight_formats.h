// A checkpoint's formats as those that a device multiplies. No weight changes its value.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor/tensor.h"

namespace culet::device {

struct Encoding {
  Format format = Format::kF32;  // A float format, or one of GGUF's.
  // 2 for codes of 6 and 8 bits with an offset, which GGUF has no block for: a row is then that of
  // their upper bits, followed by that of their lower four, and the weights are the sum.
  int terms = 1;

  size_t RowBytes(int64_t cols) const;
  bool operator==(const Encoding&) const = default;
};

// The smallest that holds the tensor's values. Encoding{} holds any.
Encoding EncodingOf(const Tensor& tensor);

// Whether the tensor's own bytes are in that encoding already.
bool IsEncoded(const Tensor& tensor, Encoding encoding);

// Of scales and offsets, which GGUF's blocks keep in float16. That holds every bfloat16 number of a
// magnitude from 2^-17 to 65,280.
struct ScaleLosses {
  int64_t rounded = 0;     // Smaller ones, which move by at most 2^-25.
  int64_t overflowed = 0;  // Larger ones.
};

// Writes encoding.RowBytes(tensor.cols) bytes. `encoding` is EncodingOf(tensor) or Encoding{}.
void EncodeRow(const Tensor& tensor, int64_t row, Encoding encoding, std::byte* out,
               ScaleLosses& losses);

}  // namespace culet::device
