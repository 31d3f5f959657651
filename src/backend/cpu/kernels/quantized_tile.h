// Quantised weights times int8 activations. Each group's sum is an exact integer, and groups are
// added in float32 in column order, so the tile's size cannot change a result.
#pragma once

#include "backend/cpu/kernels/codings.h"
#include "backend/cpu/kernels/weight_stream.h"

namespace culet::cpu {

template <class S, class Reader, int kTokens>
struct QuantizedTile {
  using V = Vectors<S>;
  using F = typename S::F;
  using I = typename S::I;
  static constexpr int kGroups = kBlock / Reader::kGroup;  // In a block.

  static constexpr bool kKeepsOrder = requires { S::kKeepsOrder; };
  // A short group's codes take fewer registers than the sums of several tokens would.
  static constexpr bool kTokensInTurn =
      kGroups == 2 && kTokens >= 4 && requires(F value) { S::Pin(value); };

  // 8-bit codes are taken as signed, which moves their zero point, where the dot product needs that
  // or two products could overflow 16 bits. Shorter codes read the same either way.
  static constexpr bool kSignedCodes = S::kByteDot != ByteDot::kUnsigned && Reader::kBits == 8;
  // Short codes move to the top of their byte where that makes their zero point the block's. Those
  // of 6 bits are cheaper to take as they lie.
  static constexpr int kShift =
      V::kBlockZero == 128 && !Reader::kHasOffsets && Reader::kBits != 6 ? 8 - Reader::kBits : 0;
  static constexpr int kZero = (Reader::kZero << kShift) - (kSignedCodes ? 128 : 0);
  static constexpr float kUnshift = 1.0F / (1 << kShift);  // For the finished totals.

  // -kBlockZero times the sum of a group's activation codes.
  static CULET_INLINE I Bias(const ActivationBlock& block, int group) {
    if constexpr (kGroups == 1) return V::SplatInt(block.start) - kSumBaseBits;
    const I first = V::SplatInt(block.half_start);
    return group == 0 ? first - kSumBaseBits : V::SplatInt(block.start) - first;
  }

  // Where a group's sums start, so that they end at kSumBaseBits plus the sum of (code - zero) *
  // activation code.
  static CULET_INLINE I Start(const ActivationBlock& block, int group) {
    if constexpr (kGroups == 2 && V::kBlockZero == 4 * kZero) {
      // On the scalar units, which are idle.
      const int32_t bias =
          group == 0 ? block.half_start - kSumBaseBits : block.start - block.half_start;
      return V::SplatInt((bias >> 2) + kSumBaseBits);
    } else {
      static_assert(kZero % V::kBlockZero == 0);
      return Bias(block, group) * (kZero / V::kBlockZero) + kSumBaseBits;
    }
  }

  // scale * the sum of a group's activation codes.
  static CULET_INLINE F ActivationSum(const ActivationBlock& block, int group) {
    if constexpr (kGroups == 1) return V::Splat(block.sum);
    return V::ToFloat(Bias(block, group)) * (block.scale / -V::kBlockZero);
  }

  // It has at most 22 significant bits, so that kSumBase times it is exact.
  static CULET_INLINE F Scale(const PackedMatrix& matrix, const std::byte* header,
                              const std::byte* multipliers, int half) {
    const F scale = Reader::Factor(matrix, header, multipliers, 0, half);
    return matrix.format == Format::kF32 ? V::FromBits(V::Bits(scale) & ~3) : scale;
  }

  static CULET_INLINE const int8_t* StepCodes(const ActivationBlock& block, int group, int step) {
    return block.codes + group * Reader::kGroup + 4 * step;
  }

  // Adds a step's products to `pairs`, and those to `sums` before they could overflow 16 bits.
  static CULET_INLINE void AddPairProducts(I codes, I x, int step, I& pairs, I& sums) {
    constexpr int kSafeSteps = Reader::kBits == 8 ? 1 : 128 >> Reader::kBits;
    const I product = S::template MultiplyBytePairs<kSignedCodes>(codes, x);
    pairs = step % kSafeSteps == 0 ? product : S::AddPairs(pairs, product);
    if ((step + 1) % kSafeSteps == 0 || step + 1 == Reader::kSteps) sums += S::WidenPairs(pairs);
    // Or the compiler regroups the additions, and runs out of registers.
    if constexpr (kSafeSteps < Reader::kSteps) S::Pin(sums);
  }

  static CULET_INLINE I Codes(const PackedMatrix& matrix, const std::byte* planes, int step,
                              int half) {
    const I codes = Reader::template Codes<kShift>(matrix, planes, step, half);
    return kSignedCodes ? codes ^ ~0x7F7F7F7F : codes;
  }

  // With a matrix instruction, adds to the sums of all but an odd last token; returns how many.
  static CULET_INLINE int SumTokenPairs(const PackedMatrix& matrix, const std::byte* planes,
                                        const ActivationBlock* const (&blocks)[kTokens], int group,
                                        I (&sums)[kTokens][2]) {
    if constexpr (requires { S::kDotsTwoTokens; }) {
      const int first = group * Reader::kGroup;
      CULET_UNROLL for (int half = 0; half < 2; ++half) {
        I codes[Reader::kSteps];
        CULET_UNROLL for (int step = 0; step < Reader::kSteps; ++step) {
          codes[step] = Codes(matrix, planes, step, half);
        }
        CULET_UNROLL for (int t = 0; t + 1 < kTokens; t += 2) {
          S::DotTwoTokens(codes, blocks[t]->codes + first, blocks[t + 1]->codes + first,
                          sums[t][half], sums[t + 1][half]);
        }
      }
      return kTokens / 2 * 2;
    }
    return 0;
  }

  // Adds one step of one token to its sums. `pairs` is for ByteDot::kPairs.
  template <int kVectors>
  static CULET_INLINE void AddStep(const I (&codes)[kVectors], const ActivationBlock& block,
                                   int group, int step, int token, I (&pairs)[kVectors],
                                   I (&sums)[kVectors]) {
    const int8_t* four = StepCodes(block, group, step);
    // Where a broadcast to a register takes a vector unit, one inside the product does not. But
    // that is a load for each product, so every third token spares the load units instead.
    if constexpr (requires { S::DotBytesAt(sums[0], codes[0], four); }) {
      if (token % 3 != 2) {
        CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
          sums[i] = S::DotBytesAt(sums[i], codes[i], four);
        }
        return;
      }
    }
    const I x = V::SplatInt(V::template LoadAs<int32_t>(four));
    CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
      if constexpr (S::kByteDot == ByteDot::kPairs) {
        AddPairProducts(codes[i], x, step, pairs[i], sums[i]);
      } else {
        sums[i] = S::DotBytes(sums[i], codes[i], x);
      }
    }
  }

  static CULET_INLINE void SumGroup(const PackedMatrix& matrix, const std::byte* planes,
                                    const ActivationBlock* const (&blocks)[kTokens], int group,
                                    I (&sums)[kTokens][2]) {
    I pairs[kTokens][2];
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      sums[t][0] = sums[t][1] = Start(*blocks[t], group);
    }
    const int paired = SumTokenPairs(matrix, planes, blocks, group, sums);
    // Two steps share their loads, but no load is shared across dot products that keep their order.
    constexpr int kTogether = kKeepsOrder ? 2 : 1;
    CULET_UNROLL for (int step = 0; step < Reader::kSteps; step += kTogether) {
      I codes[kTogether][2];
      CULET_UNROLL for (int i = 0; i < 2 * kTogether; ++i) {
        codes[i / 2][i % 2] = Codes(matrix, planes, step + i / 2, i % 2);
      }
      CULET_UNROLL for (int i = 0; i < kTogether; ++i) {
        CULET_UNROLL for (int t = paired; t < kTokens; ++t) {
          AddStep(codes[i], *blocks[t], group, step + i, t, pairs[t], sums[t]);
        }
      }
    }
  }

  // Both forms round once, and so agree. The first spares an instruction for each token, but gives
  // the multipliers one more for the tile, which costs where only they are busy.
  static CULET_INLINE F Scaled(I sums, F scale) {
    if constexpr (requires { S::kAllUnitsAreBusy; }) {
      return S::Fma(V::FromBits(sums), scale, scale * -kSumBase);
    } else {
      return (V::FromBits(sums) - kSumBase) * scale;
    }
  }

  template <int kCount>
  static CULET_INLINE void PointAtBlocks(RowSpan in, const ActivationBlock* (&blocks)[kCount]) {
    CULET_UNROLL for (int t = 0; t < kCount; ++t) {
      blocks[t] = reinterpret_cast<const ActivationBlock*>(in.data + t * in.stride);
      // Hidden from the optimiser, which would compute each step's address apart.
      asm("" : "+r"(blocks[t]));
    }
  }

  // A group's scales, and its offsets if it has any.
  struct Factors {
    F scales[2];
    F offsets[2];
  };

  static CULET_INLINE Factors FactorsOf(const PackedMatrix& matrix, const std::byte* header,
                                        const std::byte* multipliers) {
    Factors factors = {};
    CULET_UNROLL for (int half = 0; half < 2; ++half) {
      factors.scales[half] = Scale(matrix, header, multipliers, half);
      if constexpr (Reader::kHasOffsets) {
        factors.offsets[half] = Reader::Factor(matrix, header, multipliers, 1, half);
      }
    }
    return factors;
  }

  static CULET_INLINE void AddSums(const I (&sums)[2], const Factors& factors,
                                   const ActivationBlock& block, int group, F (&totals)[2]) {
    CULET_UNROLL for (int half = 0; half < 2; ++half) {
      totals[half] =
          S::Fma(Scaled(sums[half], factors.scales[half]), V::Splat(block.scale), totals[half]);
      if constexpr (Reader::kHasOffsets) {
        totals[half] = S::Fma(factors.offsets[half], ActivationSum(block, group), totals[half]);
      }
    }
  }

  static CULET_INLINE void AddTokensInTurn(const PackedMatrix& matrix, const std::byte* planes,
                                           const Factors& factors,
                                           const ActivationBlock* const (&blocks)[kTokens],
                                           int group, F (&totals)[kTokens][2]) {
    I codes[Reader::kSteps][2];
    CULET_UNROLL for (int i = 0; i < 2 * Reader::kSteps; ++i) {
      codes[i / 2][i % 2] = Codes(matrix, planes, i / 2, i % 2);
    }
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      I pairs[2];
      I sums[2] = {Start(*blocks[t], group), Start(*blocks[t], group)};
      CULET_UNROLL for (int step = 0; step < Reader::kSteps; ++step) {
        AddStep(codes[step], *blocks[t], group, step, t, pairs, sums);
      }
      AddSums(sums, factors, *blocks[t], group, totals[t]);
      // Or the compiler puts off the scaling, and keeps the sums on the stack.
      CULET_UNROLL for (F& total : totals[t]) S::Pin(total);
    }
  }

  static CULET_INLINE void AddGroup(const PackedMatrix& matrix, const std::byte* header,
                                    const std::byte* multipliers, const std::byte* planes,
                                    const ActivationBlock* const (&blocks)[kTokens], int group,
                                    F (&totals)[kTokens][2]) {
    if constexpr (kTokensInTurn) {
      AddTokensInTurn(matrix, planes, FactorsOf(matrix, header, multipliers), blocks, group,
                      totals);
    } else {
      I sums[kTokens][2];
      SumGroup(matrix, planes, blocks, group, sums);
      const Factors factors = FactorsOf(matrix, header, multipliers);
      CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
        AddSums(sums[t], factors, *blocks[t], group, totals[t]);
      }
    }
  }

  __attribute__((noinline)) static void Run(const PackedMatrix& shared, const std::byte* strip,
                                            WeightStream<S> stream, RowSpan in, RowSpan out) {
    const PackedMatrix matrix = shared;
    F totals[kTokens][2] = {};
    const std::byte* header = nullptr;
    const std::byte* multipliers = nullptr;
    int left_in_span = 0;
    for (int left = matrix.cols / kBlock; left > 0; --left, in.data += sizeof(ActivationBlock)) {
      if (left_in_span-- == 0) {
        left_in_span = matrix.span_blocks - 1;
        header = strip;
        multipliers = Reader::Multipliers(matrix, header);
        strip += matrix.header_bytes;
      }
      stream.Advance();
      const ActivationBlock* blocks[kTokens];
      PointAtBlocks(in, blocks);
      CULET_UNROLL for (int group = 0; group < kGroups; ++group) {
        AddGroup(matrix, header, multipliers, strip, blocks, group, totals);
        strip += Reader::kGroupBytes;
        multipliers += Reader::kMultiplierBytes;
      }
    }
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      V::Store(out.data + t * out.stride, totals[t][0] * kUnshift);
      V::Store(out.data + t * out.stride + V::kBytes, totals[t][1] * kUnshift);
    }
  }
};

}  // namespace culet::cpu
