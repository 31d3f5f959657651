// Bounded weights (see BoundedRun) times int8 activations, on an instruction set that multiplies
// bytes in pairs. A block's sum is an exact integer, and blocks are added in float32 in column
// order.
#pragma once

#include "backend/cpu/kernels/vector_math.h"
#include "backend/cpu/layouts.h"

namespace culet::cpu {

template <class S>
struct BoundedProduct {
  using V = Vectors<S>;
  using F = typename S::F;
  using I = typename S::I;
  static constexpr int kVectors = kBlock / S::kLanes;  // Of a unit's rows.
  static constexpr int kRuns = kBlock / kBoundedCols;  // In a block.
  static constexpr int kSteps = kBoundedCols / 4;
  // Tokens that share the loads of weights, as far as the registers allow.
  static constexpr int kTileTokens = S::kLanes == 16 ? 4 : 1;
  // Every token reads a panel's weights, 18 KiB with their excess, from the first-level cache.
  static constexpr int kPanelBlocks = 12;

  // The multiplication takes one unsigned operand, so these are an ActivationBlock's plus 128.
  struct LiftedBlock {
    uint8_t codes[kBlock];
    float scale;
  };
  static constexpr int32_t kLift = ~0x7F7F7F7F;

  static CULET_INLINE int PanelBlocks(int first, int blocks) {
    return blocks - first < kPanelBlocks ? blocks - first : kPanelBlocks;
  }

  // Writes [panels][tokens][the panel's blocks], the order in which they are read.
  static void Lift(RowSpan in, int tokens, int cols, std::byte* out) {
    auto* lifted = reinterpret_cast<LiftedBlock*>(out);
    for (int first = 0; first < cols / kBlock; first += kPanelBlocks) {
      const int count = PanelBlocks(first, cols / kBlock);
      for (int t = 0; t < tokens; ++t) {
        const auto* block = reinterpret_cast<ActivationBlock*>(in.data + t * in.stride) + first;
        for (int left = count; left > 0; --left, ++block, ++lifted) {
          using Codes = int32_t __attribute__((vector_size(kBlock)));
          V::Store(lifted->codes, V::template LoadAs<Codes>(block->codes) ^ kLift);
          lifted->scale = block->scale;
        }
      }
    }
  }

  // In each 16-bit lane, the sum of a set's codes times `x(token, step)`, which may wrap.
  template <int kTokens, typename Activations>
  static CULET_INLINE void SumSets(const BoundedRun& run, const Activations& x,
                                   I (*sums)[kVectors]) {
    CULET_UNROLL for (int step = 0; step < kSteps; ++step) {
      CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
        const I four = x(t, step);
        CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
          const I codes = V::LoadInts(run.codes[step][i * S::kLanes]);
          const I product = S::template MultiplyBytePairs<false>(four, codes);
          sums[t][i] = step == 0 ? product : S::AddPairs(sums[t][i], product);
        }
      }
    }
  }

  // What the lift adds to a run's sums.
  struct Excess {
    I sums[kVectors];
  };

  // Each token has `count` blocks, after those of the one before.
  template <int kTokens>
  static CULET_INLINE void AddPanel(const BoundedRun* run, const Excess* excess,
                                    const LiftedBlock* block, int count,
                                    F (&totals)[kTokens][kVectors]) {
    for (int left = count; left > 0; --left, ++block) {
      I sums[kTokens][kVectors] = {};
      CULET_UNROLL for (int r = 0; r < kRuns; ++r, ++run, ++excess) {
        I sets[kTokens][kVectors];
        SumSets<kTokens>(
            *run,
            [&](int t, int step) __attribute__((always_inline)) {
              return V::SplatInt(V::template LoadAs<int32_t>(block[t * count].codes +
                                                             r * kBoundedCols + 4 * step));
            },
            sets);
        CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
          CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
            sums[t][i] = S::DotWords(sums[t][i], S::SubtractPairs(sets[t][i], excess->sums[i]),
                                     V::LoadInts(run->multipliers[i * S::kLanes]));
          }
        }
      }
      CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
        CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
          totals[t][i] =
              S::Fma(V::ToFloat(sums[t][i]), V::Splat(block[t * count].scale), totals[t][i]);
        }
      }
    }
  }

  static void Multiply(const PackedMatrix& matrix, int unit, const std::byte* lifted, int tokens,
                       RowSpan out) {
    const std::byte* scales = matrix.data + unit * matrix.unit_stride;
    const auto* runs = reinterpret_cast<const BoundedRun*>(scales + matrix.header_bytes);
    const auto* block = reinterpret_cast<const LiftedBlock*>(lifted);
    const int blocks = matrix.cols / kBlock;
    const int fetch_lines = kPanelBlocks * kRuns * sizeof(BoundedRun) / 64 / tokens + 1;
    Excess excess[kPanelBlocks * kRuns];
    for (int first = 0; first < blocks; first += kPanelBlocks, runs += kPanelBlocks * kRuns) {
      const int count = PanelBlocks(first, blocks);
      for (int r = 0; r < count * kRuns; ++r) {
        SumSets<1>(
            runs[r], [](int, int) __attribute__((always_inline)) { return V::SplatInt(kLift); },
            &excess[r].sums);
      }
      // What follows in memory, which is the next to be multiplied, arrives meanwhile.
      const auto* fetch = reinterpret_cast<const std::byte*>(runs + count * kRuns);
      const auto tile = [&]<int kTokens>(std::byte* rows) __attribute__((always_inline)) {
        for (int line = 0; line < kTokens * fetch_lines; ++line, fetch += 64) V::Prefetch(fetch);
        F totals[kTokens][kVectors];
        CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
          const std::byte* row = rows + t * out.stride;
          __builtin_prefetch(row + kTokens * out.stride, 1);
          __builtin_prefetch(row + kTokens * out.stride + 64, 1);
          CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
            totals[t][i] = first == 0 ? F{} : V::Load(row + i * V::kBytes);
          }
        }
        AddPanel(runs, excess, block, count, totals);
        CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
          CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
            if (first + count == blocks) totals[t][i] *= V::Load(scales + i * V::kBytes);
            V::Store(rows + t * out.stride + i * V::kBytes, totals[t][i]);
          }
        }
        block += kTokens * count;
      };
      int t = 0;
      for (; t + kTileTokens <= tokens; t += kTileTokens) {
        tile.template operator()<kTileTokens>(out.data + t * out.stride);
      }
      for (; t < tokens; ++t) tile.template operator()<1>(out.data + t * out.stride);
    }
  }
};

}  // namespace culet::cpu
