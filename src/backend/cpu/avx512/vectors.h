// What the two 512-bit instruction sets share.
#pragma once

#include <immintrin.h>

#include "backend/cpu/kernels/vector_math.h"

namespace culet::cpu {

struct Avx512Vectors {
  using F = float __attribute__((vector_size(64)));
  using I = int32_t __attribute__((vector_size(64)));
  using Words = int16_t __attribute__((vector_size(64)));
  static constexpr int kLanes = 16;
  static constexpr int kAttentionRows = 6;
  static constexpr int kAttentionVectors = 4;

  static CULET_INLINE __m512i Raw(I value) { return __builtin_bit_cast(__m512i, value); }
  static CULET_INLINE I Ints(__m512i value) { return __builtin_bit_cast(I, value); }
  static CULET_INLINE __m128i Load16Bytes(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
  }
  static CULET_INLINE __m256i Load32Bytes(const void* from) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(from));
  }

  static CULET_INLINE F Fma(F a, F b, F c) { return _mm512_fmadd_ps(a, b, c); }
  static CULET_INLINE I RoundToInt(F value) { return Ints(_mm512_cvtps_epi32(value)); }
  static CULET_INLINE F LoadF16(const void* from) { return _mm512_cvtph_ps(Load32Bytes(from)); }
  static CULET_INLINE I LoadUint16(const void* from) {
    return Ints(_mm512_cvtepu16_epi32(Load32Bytes(from)));
  }
  static CULET_INLINE I LoadInt8(const void* from) {
    return Ints(_mm512_cvtepi8_epi32(Load16Bytes(from)));
  }
  static CULET_INLINE I WidenInt8(const void* from) {
    return Ints(_mm512_cvtepi8_epi16(Load32Bytes(from)));
  }
  static CULET_INLINE void StoreInt8(void* to, I value) {
    _mm_storeu_si128(static_cast<__m128i*>(to), _mm512_cvtepi32_epi8(Raw(value)));
  }
  static CULET_INLINE void StoreInt16(void* to, I value) {
    _mm256_storeu_si256(static_cast<__m256i*>(to), _mm512_cvtepi32_epi16(Raw(value)));
  }
  static CULET_INLINE I LookUpBytes(const uint8_t* table, I indices) {
    return Ints(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(Load16Bytes(table)), Raw(indices)));
  }

  // Has the value computed by here.
  template <typename V>
  static CULET_INLINE void Pin(V& value) {
    asm volatile("" : "+v"(value));
  }

  static CULET_INLINE float Sum(F value) { return _mm512_reduce_add_ps(value); }
  static CULET_INLINE int32_t Sum(I value) { return _mm512_reduce_add_epi32(Raw(value)); }
  static CULET_INLINE float Max(F value) { return _mm512_reduce_max_ps(value); }
  static CULET_INLINE int32_t Max(I value) { return _mm512_reduce_max_epi32(Raw(value)); }
};

}  // namespace culet::cpu
