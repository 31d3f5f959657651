// Arithmetic that several kernels share, and reading and writing rows.
#pragma once

#include "backend/cuda/kernels/arguments.h"
#include "backend/cuda/kernels/hardware.h"

namespace culet::cuda {

inline constexpr float kLog2E = 1.44269504F;
inline constexpr float kInfinity = __builtin_inff();

CULET_DEVICE Word BitsOf(float x) { return __builtin_bit_cast(Word, x); }
CULET_DEVICE float FloatOf(Word bits) { return __builtin_bit_cast(float, bits); }
CULET_DEVICE int Least(int a, int b) { return a < b ? a : b; }
CULET_DEVICE float Abs(float x) { return __builtin_fabsf(x); }
CULET_DEVICE float Exp(float x) { return Exp2(x * kLog2E); }

CULET_DEVICE int Lane() { return static_cast<int>(static_cast<Word>(ThreadIndex()) % kWarpLanes); }
CULET_DEVICE int Warp() { return static_cast<int>(static_cast<Word>(ThreadIndex()) / kWarpLanes); }

template <typename T>
CULET_DEVICE const T& At(const void* base, long offset) {
  return *reinterpret_cast<const T*>(static_cast<const char*>(base) + offset);
}
template <typename T>
CULET_DEVICE T& Place(void* base, long offset) {
  return *reinterpret_cast<T*>(static_cast<char*>(base) + offset);
}

// Floats in ascending order, as unsigned numbers. The two zeros are equal.
CULET_DEVICE Word OrderOf(float x) {
  const Word bits = BitsOf(x + 0.0F);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

// Over each `kLanes` adjacent lanes, which all get the result.
template <int kLanes = kWarpLanes>
CULET_DEVICE float SumOfLanes(float x) {
  CULET_UNROLL
  for (int step = kLanes / 2; step > 0; step /= 2) x += ShuffleXor(x, step);
  return x;
}
template <int kLanes = kWarpLanes>
CULET_DEVICE float MaxOfLanes(float x) {
  CULET_UNROLL
  for (int step = kLanes / 2; step > 0; step /= 2) x = Max(x, ShuffleXor(x, step));
  return x;
}

CULET_DEVICE float Gelu(float x) {
  return x / (1 + Exp(-1.5957691216F * Fma(0.044715F * x, x * x, x)));
}

// NaN stays NaN.
CULET_DEVICE float Clamped(float x, Range range) {
  return x < range.min ? range.min : x > range.max ? range.max : x;
}

CULET_DEVICE int StepRowOf(const StepBlock& step, int row) {
  return step.wanted != nullptr ? step.wanted[row] : row;
}

// A thread's adjacent columns of a row.
struct Eight {
  float at[kThreadColumns];
};

// Only the first `count`, which may be any number, are read or written. The rest read as 0.
CULET_DEVICE Eight ReadEight(const float* row, int column, int count) {
  Eight v = {};
  if (count >= kThreadColumns && column % 4 == 0) {
    const auto low = At<Float4>(row + column, 0);
    const auto high = At<Float4>(row + column, 16);
    return {{low.at[0], low.at[1], low.at[2], low.at[3], high.at[0], high.at[1], high.at[2],
             high.at[3]}};
  }
  CULET_UNROLL
  for (int i = 0; i < kThreadColumns; ++i) {
    if (i < count) v.at[i] = row[column + i];
  }
  return v;
}

CULET_DEVICE void WriteEight(const Eight& v, float* row, int column, int count) {
  if (count >= kThreadColumns && column % 4 == 0) {
    Place<Float4>(row + column, 0) = {{v.at[0], v.at[1], v.at[2], v.at[3]}};
    Place<Float4>(row + column, 16) = {{v.at[4], v.at[5], v.at[6], v.at[7]}};
    return;
  }
  CULET_UNROLL
  for (int i = 0; i < kThreadColumns; ++i) {
    if (i < count) row[column + i] = v.at[i];
  }
}

CULET_DEVICE Eight OnlyFirst(Eight v, int count) {
  CULET_UNROLL
  for (int i = 0; i < kThreadColumns; ++i) v.at[i] = i < count ? v.at[i] : 0;
  return v;
}

CULET_DEVICE Word4 AsHalves(const Eight& v) {
  return {{PackHalves(v.at[0], v.at[1]), PackHalves(v.at[2], v.at[3]), PackHalves(v.at[4], v.at[5]),
           PackHalves(v.at[6], v.at[7])}};
}

// Every lane calls this, and four adjacent ones hold a group.
CULET_DEVICE void WriteBytes(const Eight& v, char* row, int column, bool writes) {
  float largest = 0;
  CULET_UNROLL
  for (const float x : v.at) largest = Max(largest, Abs(x));
  largest = MaxOfLanes<4>(largest);
  if (!writes) return;
  const float inverse = largest > 0 ? 127 / largest : 0;
  Word codes[2] = {};
  CULET_UNROLL
  for (int i = 0; i < kThreadColumns; ++i) {
    codes[i / 4] |= (static_cast<Word>(RoundToInt(v.at[i] * inverse)) & 255) << i % 4 * 8;
  }
  Place<Word>(row, ByteCodeAt(column)) = codes[0];
  Place<Word>(row, ByteCodeAt(column + 4)) = codes[1];
  // Cut to 22 bits, so that a product with kMagic is exact.
  if (column % 32 == 0) Place<Word>(row, ByteScaleAt(column)) = BitsOf(largest / 127) & ~3U;
}

CULET_DEVICE void WriteBf16(const Eight& v, char* row, int column) {
  Place<Word4>(row, 2L * column) = {{PackBf16(v.at[0], v.at[1]), PackBf16(v.at[2], v.at[3]),
                                     PackBf16(v.at[4], v.at[5]), PackBf16(v.at[6], v.at[7])}};
}

// Every lane calls this. Together the callers cover the padded row, if it has such a form.
CULET_DEVICE void WriteForms(Eight v, const Forms& out, long row, int column, bool writes) {
  v = OnlyFirst(v, out.width - column);
  writes = writes && column < PaddedColumns(out.width);
  if (out.floats != nullptr && writes) {
    WriteEight(v, out.floats + row * FloatStride(out.width), column, out.width - column);
  }
  if (out.bytes != nullptr) {
    WriteBytes(v, out.bytes + row * ByteRowBytes(out.width), column, writes);
  }
  if (out.bf16 != nullptr && writes) WriteBf16(v, out.bf16 + row * Bf16RowBytes(out.width), column);
}

}  // namespace culet::cuda
