// Weights times float32 activations, summed in column order.
#pragma once

#include "backend/cpu/kernels/quantized_product.h"

namespace culet::cpu {

// A float tile advances its stream once in so many columns.
inline constexpr int kFloatRunCols = 8;

template <class S, Format kFormat, int kTokens>
__attribute__((noinline)) void FloatTile(const std::byte* strip, WeightStream<S> stream, int cols,
                                         RowSpan in, RowSpan out) {
  using V = Vectors<S>;
  using F = typename S::F;
  constexpr int kStepCols = kFormat == Format::kBf16 ? 2 : 1;
  constexpr int kVectorBytes = S::kLanes * (kFormat == Format::kF16 ? 2 : 4);
  F totals[kTokens][2] = {};
  // Adds column `second` (0 or 1) of the step at `strip`.
  const auto add_column = [&](int second) __attribute__((always_inline)) {
    F weights[2];
    CULET_UNROLL for (int half = 0; half < 2; ++half) {
      const std::byte* from = strip + half * kVectorBytes;
      if constexpr (kFormat == Format::kF32) weights[half] = V::Load(from);
      if constexpr (kFormat == Format::kF16) weights[half] = S::LoadF16(from);
      if constexpr (kFormat == Format::kBf16) {
        weights[half] =
            V::FromBits(second != 0 ? V::LoadInts(from) & -65536 : V::LoadInts(from) << 16);
      }
    }
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      const F x = V::Splat(V::template LoadAs<float>(in.data + t * in.stride + 4 * second));
      totals[t][0] = S::Fma(weights[0], x, totals[t][0]);
      totals[t][1] = S::Fma(weights[1], x, totals[t][1]);
    }
  };
  while (cols >= kStepCols) {
    stream.Advance();
    for (int left = kFloatRunCols; left > 0 && cols >= kStepCols; left -= kStepCols) {
      CULET_UNROLL for (int second = 0; second < kStepCols; ++second) add_column(second);
      cols -= kStepCols;
      strip += 2 * kVectorBytes;
      in.data += 4 * kStepCols;
    }
  }
  if (cols > 0) add_column(0);
  CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
    V::Store(out.data + t * out.stride, totals[t][0]);
    V::Store(out.data + t * out.stride + V::kBytes, totals[t][1]);
  }
}

template <class S, Format kFormat>
void FloatStrip(const PackedMatrix& matrix, const std::byte* strip, RowSpan in, int tokens,
                RowSpan out) {
  ForEachTokenTile<S>(matrix, strip, (matrix.cols + kFloatRunCols - 1) / kFloatRunCols, in, tokens,
                      out,
                      [&]<int kTokens>(const WeightStream<S>& stream, RowSpan from, RowSpan to) {
                        FloatTile<S, kFormat, kTokens>(strip, stream, matrix.cols, from, to);
                      });
}

// Writes a quantised strip out as a float32 one.
template <class S, class Reader>
void DequantizeStrip(const PackedMatrix& matrix, const std::byte* strip, float* out) {
  using V = Vectors<S>;
  using F = typename S::F;
  constexpr int kRows = 2 * S::kLanes;
  const int span_cols = matrix.span_blocks * kBlock;
  for (int span = 0; span < matrix.cols; span += span_cols) {
    const std::byte* header = strip;
    const std::byte* multipliers = Reader::Multipliers(matrix, header);
    strip += matrix.header_bytes;
    for (int group = 0; group < span_cols; group += Reader::kGroup) {
      for (int half = 0; half < 2; ++half) {
        const F scale = Reader::Factor(matrix, header, multipliers, 0, half);
        const F offset =
            Reader::kHasOffsets ? Reader::Factor(matrix, header, multipliers, 1, half) : F{};
        for (int step = 0; step < Reader::kSteps; ++step) {
          const auto codes = Reader::Codes(matrix, strip, step, half);
          CULET_UNROLL for (int i = 0; i < 4; ++i) {
            const F level = V::ToFloat(((codes >> (8 * i)) & 0xFF) - Reader::kZero);
            V::Store(out + (4 * step + i) * kRows + half * S::kLanes, level * scale + offset);
          }
        }
      }
      strip += Reader::kGroupBytes;
      multipliers += Reader::kMultiplierBytes;
      out += Reader::kGroup * kRows;
    }
  }
}

template <class S>
void MultiplyFloat(const PackedMatrix& matrix, int unit, RowSpan in, int tokens, RowSpan out,
                   float* scratch) {
  constexpr int kStrips = kBlock / (2 * S::kLanes);
  for (int i = 0; i < kStrips; ++i, out.data += 2 * Vectors<S>::kBytes) {
    const std::byte* strip = matrix.data + unit * matrix.unit_stride + i * matrix.strip_bytes;
    if (matrix.coding != Coding::kFloat) {
      WithReader<S>(matrix.coding,
                    [&]<class Reader>() { DequantizeStrip<S, Reader>(matrix, strip, scratch); });
      FloatStrip<S, Format::kF32>({.cols = matrix.cols},
                                  reinterpret_cast<const std::byte*>(scratch), in, tokens, out);
    } else if (matrix.format == Format::kF32) {
      FloatStrip<S, Format::kF32>(matrix, strip, in, tokens, out);
    } else if (matrix.format == Format::kF16) {
      FloatStrip<S, Format::kF16>(matrix, strip, in, tokens, out);
    } else {
      FloatStrip<S, Format::kBf16>(matrix, strip, in, tokens, out);
    }
  }
}

}  // namespace culet::cpu
