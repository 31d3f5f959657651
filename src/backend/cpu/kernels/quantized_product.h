// One unit of a quantised matrix times any number of tokens.
#pragma once

#include "backend/cpu/kernels/panel_product.h"
#include "backend/cpu/kernels/quantized_tile.h"

namespace culet::cpu {

// Calls tile.template operator()<tokens>(stream, in, out) over all tokens for one strip. A tile
// advances its WeightStream `steps` times.
template <class S, int kMaxTokens = S::kProductTokens, typename Tile>
CULET_INLINE void ForEachTokenTile(const PackedMatrix& matrix, const std::byte* strip, int steps,
                                   RowSpan in, int tokens, RowSpan out, const Tile& tile) {
  using V = Vectors<S>;
  // A batch of eight spills registers in one pass, but unpacks its weights only once.
  if constexpr (kMaxTokens == 6) {
    if (tokens == 8) {
      return tile.template operator()<8>(WeightStream<S>::ForPass(matrix, strip, 0, 1, steps), in,
                                         out);
    }
  }
  const int passes = (tokens + kMaxTokens - 1) / kMaxTokens;
  for (int pass = 0, done = 0; pass < passes; ++pass) {
    const int count = V::template NextTile<kMaxTokens>(tokens - done);
    // A wide product's rows of results lie too far apart for the processor to fetch by itself.
    for (int t = done; t < done + count; ++t) {
      CULET_UNROLL for (int line = 0; line < 2 * V::kBytes; line += 64) {
        V::Prefetch(out.data + t * out.stride + line);
      }
    }
    V::template WithCount<kMaxTokens>(count, [&]<int kTokens>() {
      tile.template operator()<kTokens>(
          WeightStream<S>::ForPass(matrix, strip, pass, passes, steps),
          RowSpan{in.data + done * in.stride, in.stride},
          RowSpan{out.data + done * out.stride, out.stride});
    });
    done += count;
  }
}

template <class S>
void MultiplyQuantized(const PackedMatrix& matrix, int unit, RowSpan in, int tokens, RowSpan out) {
  constexpr int kStrips = kBlock / (2 * S::kLanes);
  WithReader<S>(matrix.coding, [&]<class Reader>() {
    for (int i = 0; i < kStrips; ++i, out.data += 2 * Vectors<S>::kBytes) {
      const std::byte* strip = matrix.data + unit * matrix.unit_stride + i * matrix.strip_bytes;
      ForEachTokenTile<S>(
          matrix, strip, matrix.cols / kBlock, in, tokens, out,
          [&]<int kTokens>(const WeightStream<S>& stream, RowSpan from, RowSpan to) {
            QuantizedTile<S, Reader, kTokens>::Run(matrix, strip, stream, from, to);
          });
    }
  });
}

template <class S>
void MultiplyByPanels(const PackedMatrix& matrix, int unit, RowSpan in, int tokens, RowSpan out) {
  WithReader<S>(matrix.coding, [&]<class Reader>() {
    PanelProduct<S, Reader>::Run(matrix, matrix.data + unit * matrix.unit_stride, in, tokens, out);
  });
}

}  // namespace culet::cpu
