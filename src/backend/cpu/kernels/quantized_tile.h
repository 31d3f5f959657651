// Quantised weights times int8 activations. Each group's sum is an exact integer, and groups are
// added in float32 in column order, so the tile's size cannot change a result.
#pragma once

#include "backend/cpu/kernels/codings.h"

namespace culet::cpu {

template <class S, class Reader, int kTokens>
struct QuantizedTile {
  using V = Vectors<S>;
  using F = typename S::F;
  using I = typename S::I;
  static constexpr int kGroups = kBlock / Reader::kGroup;  // In a block.

  // 8-bit codes are taken as signed, which moves their zero point, where the dot product needs that
  // or two products could overflow 16 bits. Shorter codes read the same either way.
  static constexpr bool kSignedCodes = S::kByteDot != ByteDot::kUnsigned && Reader::kBits == 8;
  static constexpr int kZero = Reader::kZero - (kSignedCodes ? 128 : 0);

  // -8 times the sum of a group's activation codes.
  static CULET_INLINE I Bias(const ActivationBlock& block, int group) {
    if constexpr (kGroups == 1) return V::SplatInt(block.bias);
    const I first = V::SplatInt(block.half_bias);
    return group == 0 ? first : V::SplatInt(block.bias) - first;
  }

  // scale * the sum of a group's activation codes.
  static CULET_INLINE F ActivationSum(const ActivationBlock& block, int group) {
    if constexpr (kGroups == 1) return V::Splat(block.sum);
    return V::ToFloat(Bias(block, group)) * (block.scale / -8);
  }

  static CULET_INLINE const int8_t* StepCodes(const ActivationBlock& block, int group, int step) {
    return block.codes + group * Reader::kGroup + 4 * step;
  }

  // A step's four activation codes, in every lane.
  static CULET_INLINE I Activations(const ActivationBlock& block, int group, int step) {
    return V::SplatInt(V::template LoadAs<int32_t>(StepCodes(block, group, step)));
  }

  // On Zen 4 a broadcast to a register takes a vector unit, and one inside the product does not.
  // But that is a load for each product, so every third token spares the load units instead.
  static CULET_INLINE I DotBytes(I sums, I codes, const int8_t* x, int token) {
    if constexpr (requires { S::DotBytesAt(sums, codes, x); }) {
      if (token % 3 != 2) return S::DotBytesAt(sums, codes, x);
    }
    return S::DotBytes(sums, codes, V::SplatInt(V::template LoadAs<int32_t>(x)));
  }

  // Adds a step's products to `pairs`, and those to `sums` before they could overflow 16 bits.
  static CULET_INLINE void AddPairProducts(I codes, I x, int step, I& pairs, I& sums) {
    constexpr int kSafeSteps = Reader::kBits == 8 ? 1 : 128 >> Reader::kBits;
    const I product = S::template MultiplyBytePairs<kSignedCodes>(codes, x);
    pairs = step % kSafeSteps == 0 ? product : S::AddPairs(pairs, product);
    if ((step + 1) % kSafeSteps == 0 || step + 1 == Reader::kSteps) sums += S::WidenPairs(pairs);
  }

  static CULET_INLINE I Codes(const PackedMatrix& matrix, const std::byte* planes, int step,
                              int half) {
    const I codes = Reader::Codes(matrix, planes, step, half);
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

  // sums = the sum over a group of (code - zero) * activation code.
  static CULET_INLINE void SumGroup(const PackedMatrix& matrix, const std::byte* planes,
                                    const ActivationBlock* const (&blocks)[kTokens], int group,
                                    I (&sums)[kTokens][2]) {
    [[maybe_unused]] I pairs[kTokens][2];
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      sums[t][0] = sums[t][1] = Bias(*blocks[t], group) * (kZero / 8);
    }
    const int paired = SumTokenPairs(matrix, planes, blocks, group, sums);
    CULET_UNROLL for (int step = 0; step < Reader::kSteps; ++step) {
      const I codes[2] = {Codes(matrix, planes, step, 0), Codes(matrix, planes, step, 1)};
      CULET_UNROLL for (int t = paired; t < kTokens; ++t) {
        CULET_UNROLL for (int half = 0; half < 2; ++half) {
          I& sum = sums[t][half];
          if constexpr (S::kByteDot != ByteDot::kPairs) {
            sum = DotBytes(sum, codes[half], StepCodes(*blocks[t], group, step), t);
          } else {
            AddPairProducts(codes[half], Activations(*blocks[t], group, step), step, pairs[t][half],
                            sum);
          }
        }
      }
    }
  }

  static CULET_INLINE void AddGroup(const PackedMatrix& matrix, const std::byte* header,
                                    const std::byte* multipliers, const std::byte* planes,
                                    const ActivationBlock* const (&blocks)[kTokens], int group,
                                    F (&totals)[kTokens][2]) {
    I sums[kTokens][2];
    SumGroup(matrix, planes, blocks, group, sums);
    const F scales[2] = {Reader::Factor(matrix, header, multipliers, 0, 0),
                         Reader::Factor(matrix, header, multipliers, 0, 1)};
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      CULET_UNROLL for (int half = 0; half < 2; ++half) {
        totals[t][half] =
            S::Fma(V::ToFloat(sums[t][half]), scales[half] * blocks[t]->scale, totals[t][half]);
      }
    }
    if constexpr (Reader::kHasOffsets) {
      const F offsets[2] = {Reader::Factor(matrix, header, multipliers, 1, 0),
                            Reader::Factor(matrix, header, multipliers, 1, 1)};
      CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
        const F x = ActivationSum(*blocks[t], group);
        CULET_UNROLL for (int half = 0; half < 2; ++half) {
          totals[t][half] = S::Fma(offsets[half], x, totals[t][half]);
        }
      }
    }
  }

  // `fetch`, unless null, moves through memory at the strip's own pace and is prefetched.
  __attribute__((noinline)) static void Run(const PackedMatrix& shared, const std::byte* strip,
                                            const std::byte* fetch, RowSpan in, RowSpan out) {
    const PackedMatrix matrix = shared;
    constexpr int kBlockBytes = kGroups * Reader::kGroupBytes;
    const int fetch_stride = kBlockBytes + matrix.header_bytes / matrix.span_blocks;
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
      if (fetch != nullptr) {
        CULET_UNROLL for (int line = 0; line < kBlockBytes + 2 * V::kBytes; line += 64) {
          V::Prefetch(fetch + line);
        }
        fetch += fetch_stride;
      }
      const ActivationBlock* blocks[kTokens];
      CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
        blocks[t] = reinterpret_cast<const ActivationBlock*>(in.data + t * in.stride);
        // Hidden from the optimiser, which would compute each step's address apart.
        asm("" : "+r"(blocks[t]));
      }
      CULET_UNROLL for (int group = 0; group < kGroups; ++group) {
        AddGroup(matrix, header, multipliers, strip, blocks, group, totals);
        strip += Reader::kGroupBytes;
        multipliers += Reader::kMultiplierBytes;
      }
    }
    CULET_UNROLL for (int t = 0; t < kTokens; ++t) {
      V::Store(out.data + t * out.stride, totals[t][0]);
      V::Store(out.data + t * out.stride + V::kBytes, totals[t][1]);
    }
  }
};

}  // namespace culet::cpu
