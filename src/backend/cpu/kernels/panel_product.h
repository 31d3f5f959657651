// Quantised weights times many tokens, on a processor whose multipliers would also have to unpack
// the weights. A panel of columns is unpacked once, and then read by every token from the
// first-level cache. The arithmetic is QuantizedTile's, in its order, and so gives its bits.
#pragma once

#include "backend/cpu/kernels/quantized_tile.h"

namespace culet::cpu {

// Multiplies two strips that follow one another in memory.
template <class S, class Reader>
struct PanelProduct {
  using V = Vectors<S>;
  using F = typename S::F;
  using I = typename S::I;
  using Tile = QuantizedTile<S, Reader, 1>;
  static constexpr int kVectors = 4;
  static constexpr int kTileTokens = S::kPanelTokens;

  // One group of columns of both strips.
  struct Group {
    I codes[Reader::kSteps][kVectors];
    F scales[kVectors];
    F excess[kVectors];  // -kSumBase * scales
    F offsets[Reader::kHasOffsets ? kVectors : 1];
  };

  struct Panel {
    Group groups[S::kPanelBlocks * Tile::kGroups];
    int blocks;
    bool is_first;
    float finish;  // What the totals are stored times.
  };

  static CULET_INLINE size_t SpanBytes(const PackedMatrix& matrix) {
    return matrix.header_bytes + matrix.span_blocks * Tile::kGroups * Reader::kGroupBytes;
  }

  // Fills vectors `vector` and `vector + 1` of the panel.
  __attribute__((noinline)) static void Unpack(const PackedMatrix& shared, const std::byte* strip,
                                               int first_block, int vector, Panel& panel) {
    const PackedMatrix matrix = shared;
    const std::byte* header = strip + first_block / matrix.span_blocks * SpanBytes(matrix);
    int in_span = first_block % matrix.span_blocks * Tile::kGroups;
    const Group* end = panel.groups + panel.blocks * Tile::kGroups;
    for (Group* group = panel.groups; group < end; ++group, ++in_span) {
      if (in_span == matrix.span_blocks * Tile::kGroups) {
        in_span = 0;
        header += SpanBytes(matrix);
      }
      const std::byte* planes = header + matrix.header_bytes + in_span * Reader::kGroupBytes;
      const std::byte* multipliers =
          Reader::Multipliers(matrix, header) + in_span * Reader::kMultiplierBytes;
      CULET_UNROLL for (int half = 0; half < 2; ++half) {
        I codes[Reader::kSteps];  // All before any store, so that steps share their loads.
        CULET_UNROLL for (int step = 0; step < Reader::kSteps; ++step) {
          codes[step] = Tile::Codes(matrix, planes, step, half);
        }
        CULET_UNROLL for (int step = 0; step < Reader::kSteps; ++step) {
          group->codes[step][vector + half] = codes[step];
        }
        const F scale = Tile::Scale(matrix, header, multipliers, half);
        group->scales[vector + half] = scale;
        group->excess[vector + half] = scale * -kSumBase;
        if constexpr (Reader::kHasOffsets) {
          group->offsets[vector + half] = Reader::Factor(matrix, header, multipliers, 1, half);
        }
      }
    }
  }

  template <int kTokens>
  static CULET_INLINE void SumGroup(const Group& weights,
                                    const ActivationBlock* const (&blocks)[kTokens], int group,
                                    I (&sums)[kTokens][kVectors]) {
    I pairs[kTokens][kVectors];
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      const I start = Tile::Start(*blocks[t], group);
      CULET_UNROLL for (int i = 0; i < kVectors; ++i) sums[t][i] = start;
    }
    CULET_UNROLL for (int step = 0; step < Reader::kSteps; ++step) {
      I codes[kVectors];
      CULET_UNROLL for (int i = 0; i < kVectors; ++i) codes[i] = weights.codes[step][i];
      CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
        Tile::AddStep(codes, *blocks[t], group, step, t, pairs[t], sums[t]);
      }
    }
  }

  template <int kTokens>
  static CULET_INLINE void AddGroup(const Group& weights,
                                    const ActivationBlock* const (&blocks)[kTokens], int group,
                                    F (&totals)[kTokens][kVectors]) {
    I sums[kTokens][kVectors];
    SumGroup(weights, blocks, group, sums);
    CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
      CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
        const F scaled = S::Fma(V::FromBits(sums[t][i]), weights.scales[i], weights.excess[i]);
        totals[t][i] = S::Fma(scaled, V::Splat(blocks[t]->scale), totals[t][i]);
        if constexpr (Reader::kHasOffsets) {
          totals[t][i] =
              S::Fma(weights.offsets[i], Tile::ActivationSum(*blocks[t], group), totals[t][i]);
        }
      }
    }
  }

  template <int kTokens>
  __attribute__((noinline)) static void AddPanel(const Panel& panel, RowSpan in, RowSpan out) {
    F totals[kTokens][kVectors] = {};
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
        const std::byte* at = out.data + t * out.stride + i * V::kBytes;
        if (!panel.is_first) totals[t][i] = V::Load(at);
        // A wide product's rows of results lie too far apart for the processor to fetch by itself.
        if (i * V::kBytes % 64 == 0) __builtin_prefetch(at + kTokens * out.stride, 1);
      }
    }
    const Group* weights = panel.groups;
    for (int left = panel.blocks; left > 0; --left, in.data += sizeof(ActivationBlock)) {
      const ActivationBlock* blocks[kTokens];
      Tile::PointAtBlocks(in, blocks);
      // The next tile's activations, where a block takes long enough to leave room for that.
      CULET_UNROLL for (int t = 0; t < kTokens && S::kByteDot == ByteDot::kPairs; ++t) {
        __builtin_prefetch(in.data + (kTokens + t) * in.stride);
      }
      CULET_UNROLL for (int group = 0; group < Tile::kGroups; ++group) {
        AddGroup<kTokens>(*weights++, blocks, group, totals);
      }
    }
    const float finish = panel.finish;
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
        V::Store(out.data + t * out.stride + i * V::kBytes, totals[t][i] * finish);
      }
    }
  }

  static void Run(const PackedMatrix& matrix, const std::byte* strips, RowSpan in, int tokens,
                  RowSpan out) {
    const int all_blocks = matrix.cols / kBlock;
    const int most_blocks = S::FittingPanelBlocks();
    const size_t block_bytes = matrix.strip_bytes / all_blocks;
    const size_t tiles = (tokens + kTileTokens - 1) / kTileTokens;
    const size_t fetch_lines = most_blocks * block_bytes / 64 / tiles + 1;
    Panel panel;
    for (int first = 0; first < all_blocks; first += most_blocks) {
      const bool is_last = all_blocks - first <= most_blocks;
      panel.blocks = is_last ? all_blocks - first : most_blocks;
      panel.is_first = first == 0;
      panel.finish = is_last ? Tile::kUnshift : 1;
      // The next panel arrives while this one is multiplied.
      const std::byte* fetch =
          strips + (is_last ? 2 * matrix.strip_bytes : (first + most_blocks) * block_bytes);
      Unpack(matrix, strips, first, 0, panel);
      Unpack(matrix, strips + matrix.strip_bytes, first, 2, panel);
      for (int t = 0; t < tokens; t += kTileTokens) {
        for (size_t line = 0; line < fetch_lines; ++line, fetch += 64) {
          V::Prefetch(fetch);
          V::Prefetch(fetch + matrix.strip_bytes);
        }
        const RowSpan from{in.data + t * in.stride + first * sizeof(ActivationBlock), in.stride};
        const RowSpan to{out.data + t * out.stride, out.stride};
        V::template WithCount<kTileTokens>(
            tokens - t, [&]<int kTokens>() { AddPanel<kTokens>(panel, from, to); });
      }
    }
  }
};

}  // namespace culet::cpu
