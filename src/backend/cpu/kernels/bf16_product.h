// BF16 weights times activations rounded to BF16, for an instruction set B that gives RoundToBf16
// and DotBf16. Sums are float32, in column order.
//
// Rounded activations lie as [block of 32 columns][token][32], so a tile needs only one pointer.
#pragma once

#include "backend/cpu/kernels/quantized_product.h"

namespace culet::cpu {

template <class B>
struct Bf16Product {
  using V = Vectors<B>;
  using F = typename B::F;
  using I = typename B::I;
  static_assert(2 * B::kLanes == kBlock);
  static constexpr int kMaxTokens = 12;

  static void Round(RowSpan in, int tokens, int cols, std::byte* out) {
    for (int t = 0; t < tokens; ++t) {
      const auto* x = reinterpret_cast<const float*>(in.data + t * in.stride);
      for (int i = 0; i < cols; i += kBlock) {
        V::Store(out + (i / kBlock * tokens + t) * V::kBytes,
                 B::RoundToBf16(V::LoadUpTo(x + i, cols - i),
                                V::LoadUpTo(x + i + B::kLanes, cols - i - B::kLanes)));
      }
    }
  }

  template <int kTokens>
  __attribute__((noinline)) static void Tile(const std::byte* strip, WeightStream<B> stream,
                                             int cols, const std::byte* in, size_t block_stride,
                                             RowSpan out) {
    F totals[kTokens][2] = {};
    for (int left = (cols + 1) / 2; left > 0; left -= B::kLanes, in += block_stride) {
      stream.Advance();
      for (int pair = 0; pair < B::kLanes && pair < left; ++pair, strip += 2 * V::kBytes) {
        const I weights[2] = {V::LoadInts(strip), V::LoadInts(strip + V::kBytes)};
        CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
          const I x = V::SplatInt(V::template LoadAs<int32_t>(in + t * V::kBytes + 4 * pair));
          totals[t][0] = B::DotBf16(totals[t][0], weights[0], x);
          totals[t][1] = B::DotBf16(totals[t][1], weights[1], x);
        }
      }
    }
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      V::Store(out.data + t * out.stride, totals[t][0]);
      V::Store(out.data + t * out.stride + V::kBytes, totals[t][1]);
    }
  }

  static void Multiply(const PackedMatrix& matrix, int unit, std::byte* rounded, int tokens,
                       RowSpan out) {
    const std::byte* strip = matrix.data + unit * matrix.unit_stride;
    ForEachTokenTile<B, kMaxTokens>(
        matrix, strip, (matrix.cols + kBlock - 1) / kBlock, RowSpan{rounded, V::kBytes}, tokens,
        out, [&]<int kTokens>(const WeightStream<B>& stream, RowSpan from, RowSpan to) {
          Tile<kTokens>(strip, stream, matrix.cols, from.data, tokens * from.stride, to);
        });
  }
};

}  // namespace culet::cpu
