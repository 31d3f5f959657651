// The audio tower's operations that look back in time. Each computes one row from that row and
// those before it. They are a small part of the tower's work, so only the convolution has a kernel.
#pragma once

#include "backend/cpu/kernel_table.h"
#include "backend/program.h"

namespace culet::cpu {

// `width` is that of x.
void ConvolveRow(const op::StridedConvolution& op, const KernelTable& kernels, RowSpan x, int width,
                 int row, float* out);
void ConvolveRow(const op::CausalConvolution& op, RowSpan x, int width, int row, float* out);

struct BandedRows {
  const float* q;
  RowSpan k;
  RowSpan v;
  RowSpan relative;
};
void AttendToBand(const op::BandedAttention& op, const BandedRows& in, int width, int row,
                  float* out);

}  // namespace culet::cpu
