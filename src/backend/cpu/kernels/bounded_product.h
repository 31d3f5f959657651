// Bounded weights (see BoundedRun) times int8 activations, on an instruction set that multiplies
// bytes in pairs. A block's sum is an exact integer, and blocks are added in float32 in column
// order, a token at a time.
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
          CULET_UNROLL for (int i = 0; i < kBlock; i += V::kBytes) {
            V::Store(lifted->codes + i, V::LoadInts(block->codes + i) ^ kLift);
          }
          lifted->scale = block->scale;
        }
      }
    }
  }

  // In each 16-bit lane, the sum of a set's codes times `x`, which may wrap.
  template <typename Activations>
  static CULET_INLINE void SumSets(const BoundedRun& run, const Activations& x,
                                   I (&sums)[kVectors]) {
    CULET_UNROLL for (int step = 0; step < kSteps; ++step) {
      const I four = x(step);
      CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
        const I product =
            S::template MultiplyBytePairs<false>(four, V::LoadInts(run.codes[step][i * S::kLanes]));
        sums[i] = step == 0 ? product : S::AddPairs(sums[i], product);
      }
    }
  }

  // What the lift adds to a run's sums.
  struct Excess {
    I sums[kVectors];
  };

  static CULET_INLINE void AddPanel(const BoundedRun* run, const Excess* excess,
                                    const LiftedBlock* block, int count, F (&totals)[kVectors]) {
    for (; count > 0; --count, ++block) {
      I sums[kVectors] = {};
      CULET_UNROLL for (int r = 0; r < kRuns; ++r, ++run, ++excess) {
        I sets[kVectors];
        SumSets(
            *run,
            [&](int step) __attribute__((always_inline)) {
              return V::SplatInt(
                  V::template LoadAs<int32_t>(block->codes + r * kBoundedCols + 4 * step));
            },
            sets);
        CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
          sums[i] = S::DotWords(sums[i], S::SubtractPairs(sets[i], excess->sums[i]),
                                V::LoadInts(run->multipliers[i * S::kLanes]));
        }
      }
      CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
        totals[i] = S::Fma(V::ToFloat(sums[i]), V::Splat(block->scale), totals[i]);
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
        SumSets(
            runs[r], [](int) __attribute__((always_inline)) { return V::SplatInt(kLift); },
            excess[r].sums);
      }
      // What follows in memory, which is the next to be multiplied, arrives meanwhile.
      const auto* fetch = reinterpret_cast<const std::byte*>(runs + count * kRuns);
      for (int t = 0; t < tokens; ++t, block += count) {
        for (int line = 0; line < fetch_lines; ++line, fetch += 64) V::Prefetch(fetch);
        std::byte* row = out.data + t * out.stride;
        __builtin_prefetch(row + out.stride, 1);
        __builtin_prefetch(row + out.stride + 64, 1);
        F totals[kVectors];
        CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
          totals[i] = first == 0 ? F{} : V::Load(row + i * V::kBytes);
        }
        AddPanel(runs, excess, block, count, totals);
        CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
          if (first + count == blocks) totals[i] *= V::Load(scales + i * V::kBytes);
          V::Store(row + i * V::kBytes, totals[i]);
        }
      }
    }
  }
};

}  // namespace culet::cpu
