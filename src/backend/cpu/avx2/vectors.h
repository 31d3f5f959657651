// What the two 256-bit instruction sets share.
#pragma once

#include <immintrin.h>

#include "backend/cpu/kernels/vector_math.h"

namespace culet::cpu {

struct Avx2Vectors {
  using F = float __attribute__((vector_size(32)));
  using I = int32_t __attribute__((vector_size(32)));
  using Words = int16_t __attribute__((vector_size(32)));
  static constexpr int kLanes = 8;
  static constexpr int kAttentionVectors = 2;

  static CULET_INLINE __m256i Raw(I value) { return __builtin_bit_cast(__m256i, value); }
  static CULET_INLINE I Ints(__m256i value) { return __builtin_bit_cast(I, value); }
  static CULET_INLINE __m128i Load16Bytes(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
  }
  static CULET_INLINE __m128i Narrow(I value) {
    return _mm_packs_epi32(_mm256_castsi256_si128(Raw(value)),
                           _mm256_extracti128_si256(Raw(value), 1));
  }

  static CULET_INLINE F Fma(F a, F b, F c) { return _mm256_fmadd_ps(a, b, c); }
  static CULET_INLINE I RoundToInt(F value) { return Ints(_mm256_cvtps_epi32(value)); }
  static CULET_INLINE F LoadF16(const void* from) { return _mm256_cvtph_ps(Load16Bytes(from)); }
  static CULET_INLINE I LoadUint16(const void* from) {
    return Ints(_mm256_cvtepu16_epi32(Load16Bytes(from)));
  }
  static CULET_INLINE I LoadInt8(const void* from) {
    return Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
  }
  static CULET_INLINE I WidenInt8(const void* from) {
    return Ints(_mm256_cvtepi8_epi16(Load16Bytes(from)));
  }
  static CULET_INLINE void StoreInt8(void* to, I value) {
    const __m128i words = Narrow(value);
    _mm_storeu_si64(to, _mm_packs_epi16(words, words));
  }
  static CULET_INLINE void StoreInt16(void* to, I value) {
    _mm_storeu_si128(static_cast<__m128i*>(to), Narrow(value));
  }
  static CULET_INLINE I LookUpBytes(const uint8_t* table, I indices) {
    return Ints(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(Load16Bytes(table)), Raw(indices)));
  }

  template <typename V>
  static CULET_INLINE auto Sum(V v) {
    v += __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3);
    v += __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5);
    return v[0] + v[1];
  }
  template <typename V>
  static CULET_INLINE auto Max(V v) {
    V other = __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3);
    v = v > other ? v : other;
    other = __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5);
    v = v > other ? v : other;
    return v[0] > v[1] ? +v[0] : +v[1];
  }
};

}  // namespace culet::cpu
