// One unit of a quantised matrix times any number of tokens.
#pragma once

#include "backend/cpu/kernels/panel_product.h"
#include "backend/cpu/kernels/quantized_tile.h"

namespace culet::cpu {

// How far ahead of a strip's first pass its bytes are fetched.
inline constexpr size_t kPrefetchBytes = 8192;

// With fewer, unpacking a panel costs more than it saves.
inline constexpr int kMinPanelTokens = 20;

// Calls tile.template operator()<tokens>(fetch, in, out) over all tokens for one strip. The first
// pass fetches just ahead of itself; the last of several fetches the next strip.
template <class S, int kMaxTokens = S::kProductTokens, typename Tile>
CULET_INLINE void ForEachTokenTile(const std::byte* strip, size_t strip_bytes, RowSpan in,
                                   int tokens, RowSpan out, const Tile& tile) {
  using V = Vectors<S>;
  // A batch of eight spills registers in one pass, but then multiplies while its weights arrive.
  if constexpr (kMaxTokens == 6) {
    if (tokens == 8) return tile.template operator()<8>(strip + kPrefetchBytes, in, out);
  }
  for (int done = 0; done < tokens;) {
    const int count = V::template NextTile<kMaxTokens>(tokens - done);
    const std::byte* fetch = done == 0                ? strip + kPrefetchBytes
                             : done + count == tokens ? strip + strip_bytes
                                                      : nullptr;
    // A wide product's rows of results lie too far apart for the processor to fetch by itself.
    for (int t = done; t < done + count; ++t) {
      CULET_UNROLL for (int line = 0; line < 2 * V::kBytes; line += 64) {
        V::Prefetch(out.data + t * out.stride + line);
      }
    }
    V::template WithCount<kMaxTokens>(count, [&]<int kTokens>() {
      tile.template operator()<kTokens>(fetch, RowSpan{in.data + done * in.stride, in.stride},
                                        RowSpan{out.data + done * out.stride, out.stride});
    });
    done += count;
  }
}

template <class S>
void MultiplyQuantized(const PackedMatrix& matrix, int unit, RowSpan in, int tokens, RowSpan out) {
  constexpr int kStrips = kBlock / (2 * S::kLanes);
  WithReader<S>(matrix.coding, [&]<class Reader>() {
    if constexpr (S::kByteDot == ByteDot::kPairs) {
      if (tokens >= kMinPanelTokens)
        return PanelProduct<S, Reader>::Run(matrix, unit, in, tokens, out);
    }
    for (int i = 0; i < kStrips; ++i, out.data += 2 * Vectors<S>::kBytes) {
      const std::byte* strip = matrix.data + unit * matrix.unit_stride + i * matrix.strip_bytes;
      ForEachTokenTile<S>(strip, matrix.strip_bytes, in, tokens, out,
                          [&]<int kTokens>(const std::byte* fetch, RowSpan from, RowSpan to) {
                            QuantizedTile<S, Reader, kTokens>::Run(matrix, strip, fetch, from, to);
                          });
    }
  });
}

}  // namespace culet::cpu
