// What the two Arm instruction sets share. Both have the dot product.
#pragma once

#include <arm_neon.h>

#include "backend/cpu/kernels/vector_math.h"

namespace culet::cpu {

struct NeonVectors {
  using F = float32x4_t;
  using I = int32x4_t;
  using Words = int16x8_t;
  static constexpr int kLanes = 4;
  static constexpr int kProductTokens = 6;
  static constexpr int kAttentionRows = 3;  // With WordSums, a tile takes 24 registers.
  static constexpr int kAttentionVectors = 4;
  static constexpr ByteDot kByteDot = ByteDot::kSigned;

  static CULET_INLINE int8x16_t Bytes(I value) { return vreinterpretq_s8_s32(value); }
  template <typename T>
  static CULET_INLINE T Read(const void* from) {
    T value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
  }

  static CULET_INLINE F Fma(F a, F b, F c) { return vfmaq_f32(c, a, b); }
  static CULET_INLINE I RoundToInt(F value) { return vcvtnq_s32_f32(value); }
  static CULET_INLINE F LoadF16(const void* from) { return vcvt_f32_f16(Read<float16x4_t>(from)); }
  static CULET_INLINE I LoadUint16(const void* from) {
    return vreinterpretq_s32_u32(vmovl_u16(Read<uint16x4_t>(from)));
  }
  static CULET_INLINE I LoadInt8(const void* from) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(Read<uint32_t>(from)))));
  }
  static CULET_INLINE I WidenInt8(const void* from) {
    return vreinterpretq_s32_s16(vmovl_s8(Read<int8x8_t>(from)));
  }
  static CULET_INLINE void StoreInt8(void* to, I value) {
    const int16x4_t words = vmovn_s32(value);
    const int8x8_t bytes = vmovn_s16(vcombine_s16(words, words));
    __builtin_memcpy(to, &bytes, 4);
  }
  static CULET_INLINE void StoreInt16(void* to, I value) {
    const int16x4_t words = vmovn_s32(value);
    __builtin_memcpy(to, &words, sizeof words);
  }
  static CULET_INLINE I LookUpBytes(const uint8_t* table, I indices) {
    return vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(table), vreinterpretq_u8_s32(indices)));
  }

  static CULET_INLINE I DotBytes(I sums, I codes, I x) {
    return vdotq_s32(sums, Bytes(codes), Bytes(x));
  }
  // No instruction multiplies words and adds them in pairs, so the pairs meet only at the end.
  struct WordSums {
    I low;
    I high;

    explicit CULET_INLINE operator I() const { return vpaddq_s32(low, high); }
  };
  static CULET_INLINE WordSums DotWords(WordSums sums, I a, I b) {
    const Words left = vreinterpretq_s16_s32(a);
    const Words right = vreinterpretq_s16_s32(b);
    return {vmlal_s16(sums.low, vget_low_s16(left), vget_low_s16(right)),
            vmlal_high_s16(sums.high, left, right)};
  }

  static CULET_INLINE float Sum(F value) { return vaddvq_f32(value); }
  static CULET_INLINE int32_t Sum(I value) { return vaddvq_s32(value); }
  static CULET_INLINE float Max(F value) { return vmaxvq_f32(value); }
  static CULET_INLINE int32_t Max(I value) { return vmaxvq_s32(value); }
};

}  // namespace culet::cpu
