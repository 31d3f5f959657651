// Quantised weights times many tokens, on an instruction set with no byte dot product. There the
// vector units bind, so a panel of columns is unpacked once and then read by every token from the
// first-level cache. The arithmetic is QuantizedTile's, in its order, and so gives its bits.
#pragma once

#include "backend/cpu/kernels/quantized_tile.h"

namespace culet::cpu {

template <class S, class Reader>
struct PanelProduct {
  using V = Vectors<S>;
  using F = typename S::F;
  using I = typename S::I;
  using Tile = QuantizedTile<S, Reader, 1>;
  static constexpr int kVectors = kBlock / S::kLanes;  // Of a unit's rows.
  static constexpr int kPanelBlocks = 16;
  static constexpr int kTileTokens = 2;

  // One group of columns of a unit.
  struct Group {
    I codes[Reader::kSteps][kVectors];
    F factors[Reader::kHasOffsets ? 2 : 1][kVectors];  // Scales, then offsets.
  };

  static void Unpack(const PackedMatrix& matrix, int unit, int first_block, int blocks,
                     Group* panel) {
    const size_t span_bytes =
        matrix.header_bytes + matrix.span_blocks * Tile::kGroups * Reader::kGroupBytes;
    for (int vector = 0; vector < kVectors; vector += 2) {
      const std::byte* header = matrix.data + unit * matrix.unit_stride +
                                vector / 2 * matrix.strip_bytes +
                                first_block / matrix.span_blocks * span_bytes;
      int in_span = first_block % matrix.span_blocks * Tile::kGroups;
      for (Group* group = panel; group < panel + blocks * Tile::kGroups; ++group, ++in_span) {
        if (in_span == matrix.span_blocks * Tile::kGroups) {
          in_span = 0;
          header += span_bytes;
        }
        const std::byte* planes = header + matrix.header_bytes + in_span * Reader::kGroupBytes;
        const std::byte* multipliers =
            Reader::Multipliers(matrix, header) + in_span * Reader::kMultiplierBytes;
        CULET_UNROLL for (int half = 0; half < 2; ++half) {
          CULET_UNROLL for (int step = 0; step < Reader::kSteps; ++step) {
            group->codes[step][vector + half] = Tile::Codes(matrix, planes, step, half);
          }
          for (int which = 0; which <= Reader::kHasOffsets; ++which) {
            group->factors[which][vector + half] =
                Reader::Factor(matrix, header, multipliers, which, half);
          }
        }
      }
    }
  }

  // The totals stay in memory, which leaves the registers to the sums.
  template <int kTokens>
  static CULET_INLINE void AddGroup(const Group& weights, int group, RowSpan in, RowSpan out) {
    const auto block = [&](int t) __attribute__((always_inline)) -> const ActivationBlock& {
      return *reinterpret_cast<const ActivationBlock*>(in.data + t * in.stride);
    };
    I pairs[kTokens][kVectors];
    I sums[kTokens][kVectors];
    CULET_UNROLL for (int step = 0; step < Reader::kSteps; ++step) {
      CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
        CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
          const I x = Tile::Activations(block(t), group, step);
          if (step == 0) sums[t][i] = Tile::Bias(block(t), group) * (Tile::kZero / 8);
          Tile::AddPairProducts(weights.codes[step][i], x, step, pairs[t][i], sums[t][i]);
        }
      }
    }
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      const F scale = V::Splat(block(t).scale);
      const F sum = Reader::kHasOffsets ? Tile::ActivationSum(block(t), group) : F{};
      CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
        std::byte* at = out.data + t * out.stride + i * V::kBytes;
        F total = S::Fma(V::ToFloat(sums[t][i]), weights.factors[0][i] * scale, V::Load(at));
        if constexpr (Reader::kHasOffsets) total = S::Fma(weights.factors[1][i], sum, total);
        V::Store(at, total);
      }
    }
  }

  template <int kTokens>
  __attribute__((noinline)) static void AddPanel(const Group* panel, int blocks, RowSpan in,
                                                 RowSpan out) {
    for (; blocks > 0; --blocks, in.data += sizeof(ActivationBlock)) {
      CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
        __builtin_prefetch(in.data + (kTokens + t) * in.stride);
      }
      CULET_UNROLL for (int group = 0; group < Tile::kGroups; ++group) {
        AddGroup<kTokens>(*panel++, group, in, out);
      }
    }
  }

  static void Run(const PackedMatrix& matrix, int unit, RowSpan in, int tokens, RowSpan out) {
    Group panel[kPanelBlocks * Tile::kGroups];
    for (int t = 0; t < tokens; ++t) {
      __builtin_memset(out.data + t * out.stride, 0, kBlock * sizeof(float));
    }
    // The next unit arrives while this one is multiplied.
    const int all_blocks = matrix.cols / kBlock;
    const std::byte* fetch = matrix.data + (unit + 1) * matrix.unit_stride;
    const int calls = (all_blocks + kPanelBlocks - 1) / kPanelBlocks * (tokens / kTileTokens);
    const size_t fetch_lines = kVectors / 2 * matrix.strip_bytes / 64 / calls + 1;
    for (int first = 0; first < all_blocks; first += kPanelBlocks) {
      const int blocks = all_blocks - first < kPanelBlocks ? all_blocks - first : kPanelBlocks;
      Unpack(matrix, unit, first, blocks, panel);
      for (int t = 0; t < tokens; t += kTileTokens) {
        for (size_t line = 0; line < fetch_lines; ++line, fetch += 64) {
          V::Prefetch(fetch);
        }
        const RowSpan from{in.data + t * in.stride + first * sizeof(ActivationBlock), in.stride};
        const RowSpan to{out.data + t * out.stride, out.stride};
        V::template WithCount<kTileTokens>(
            tokens - t, [&]<int kTokens>() { AddPanel<kTokens>(panel, blocks, from, to); });
      }
    }
  }
};

}  // namespace culet::cpu
