// The quantised formats in one shape, without loss, so that back ends know no formats:
//
//   value[i] = scale[i / span] * scale_multiplier[i / group] * level(code[i])
//            + offset[i / span] * offset_multiplier[i / group]
//
// where level(code) is table[code], or code - zero without a table. Absent multipliers are 1 and
// absent offsets 0.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor/tensor.h"

namespace culet {

struct CodeScheme {
  int bits = 0;                        // 2 to 8.
  int zero = 0;                        // 2^(bits - 1), or 0 with offsets or a table.
  const int8_t* table = nullptr;       // 16 levels.
  int group = 32;                      // 16 or 32 columns.
  int span = 32;                       // 16 to 256 columns; it divides the row.
  Format scale_format = Format::kF16;  // Of scales and offsets: F16, BF16 or F32.
  bool has_offsets = false;
  bool has_multipliers = false;
};

// Where SplitRow writes. Parts that the scheme lacks are not touched.
struct RowCodes {
  uint8_t* codes = nullptr;              // [cols]
  std::byte* scales = nullptr;           // [cols / span] of scale_format
  std::byte* offsets = nullptr;          // [cols / span] of scale_format
  int8_t* scale_multipliers = nullptr;   // [cols / group]
  int8_t* offset_multipliers = nullptr;  // [cols / group]
};

// All but the floats, and mxfp8, whose levels are no small integers.
bool HasCodes(Format format);

// `tensor` has codes.
CodeScheme SchemeOf(const Tensor& tensor);
void SplitRow(const Tensor& tensor, int64_t row, const RowCodes& out);

// As SplitRow, for columns [first_col, first_col + cols). Both are multiples of the span.
void SplitColumns(const Tensor& tensor, int64_t row, int64_t first_col, int64_t cols,
                  const RowCodes& out);

}  // namespace culet
