#pragma once

#include <cstddef>

#include "backend/cpu/layouts.h"
#include "base/arithmetic.h"

namespace culet::cpu {

template <typename T = float>
T* RowAt(RowSpan span, int row) {
  return reinterpret_cast<T*>(span.data + row * span.stride);
}

inline RowSpan RowsFrom(RowSpan span, int row) {
  return {RowAt<std::byte>(span, row), span.stride};
}

// An odd number of cache lines, so that the rows of a tile fall in different cache sets.
inline size_t StrideFor(size_t row_bytes) { return (DivideUp(row_bytes, 64) | 1) * 64; }

inline size_t FloatStride(int width) { return StrideFor(RoundUp(width, kBlock) * sizeof(float)); }

inline size_t BlockStride(int width) {
  return StrideFor(DivideUp(width, kBlock) * sizeof(ActivationBlock));
}

// Rows of activations in either form or both; `data` is null in a form that is absent.
struct Activations {
  RowSpan floats;
  RowSpan blocks;
};

inline Activations RowsFrom(const Activations& activations, int row) {
  const auto from = [row](RowSpan span) { return span.data ? RowsFrom(span, row) : span; };
  return {from(activations.floats), from(activations.blocks)};
}

}  // namespace culet::cpu
