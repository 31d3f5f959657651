// The compiler's generic vectors, which become SSE2 or NEON: any little-endian 64-bit CPU.
#include "backend/cpu/kernels/make_table.h"

namespace culet::cpu {
namespace {

struct Portable {
  using F = float __attribute__((vector_size(16)));
  using I = int32_t __attribute__((vector_size(16)));
  using Unsigned = uint32_t __attribute__((vector_size(16)));
  using Words = int16_t __attribute__((vector_size(16)));
  using Bytes = uint8_t __attribute__((vector_size(16)));
  using FourBytes = int8_t __attribute__((vector_size(4)));
  using FourWords = uint16_t __attribute__((vector_size(8)));
  static constexpr int kLanes = 4;
  static constexpr int kProductTokens = 2;
  static constexpr int kAttentionRows = 4;
  static constexpr int kAttentionVectors = 2;
  static constexpr ByteDot kByteDot = ByteDot::kUnsigned;

  template <typename Narrow>
  static CULET_INLINE I Widen(const void* from) {
    Narrow narrow;
    __builtin_memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, I);
  }
  template <typename Narrow>
  static CULET_INLINE void StoreNarrow(void* to, I value) {
    const Narrow narrow = __builtin_convertvector(value, Narrow);
    __builtin_memcpy(to, &narrow, sizeof narrow);
  }
  static CULET_INLINE I LowWords(I pairs) { return (pairs << 16) >> 16; }

  static CULET_INLINE F Fma(F a, F b, F c) { return a * b + c; }
  // To nearest even, for sizes under 2^22: the sum's low bits are the integer.
  static CULET_INLINE I RoundToInt(F value) {
    return __builtin_bit_cast(I, __builtin_bit_cast(Unsigned, value + 12582912.0F) - 0x4B400000);
  }
  static CULET_INLINE F LoadF16(const void* from) {
    const I half = LoadUint16(from);
    const I magnitude = half & 0x7FFF;
    const I normal = (magnitude << 13) + (112 << 23);
    const I subnormal = __builtin_bit_cast(I, __builtin_convertvector(magnitude, F) * 0x1p-24F);
    I bits = magnitude < 0x0400 ? subnormal : normal;
    bits = magnitude >= 0x7C00 ? normal | 0x7F800000 : bits;
    return __builtin_bit_cast(F, bits | ((half & 0x8000) << 16));
  }
  static CULET_INLINE I LoadUint16(const void* from) { return Widen<FourWords>(from); }
  static CULET_INLINE I LoadInt8(const void* from) { return Widen<FourBytes>(from); }
  static CULET_INLINE I WidenInt8(const void* from) {
    using EightBytes = int8_t __attribute__((vector_size(8)));
    EightBytes bytes;
    __builtin_memcpy(&bytes, from, sizeof bytes);
    return __builtin_bit_cast(I, __builtin_convertvector(bytes, Words));
  }
  static CULET_INLINE void StoreInt8(void* to, I value) { StoreNarrow<FourBytes>(to, value); }
  static CULET_INLINE void StoreInt16(void* to, I value) { StoreNarrow<FourWords>(to, value); }
  // Not inlined: sixteen scalar loads in every unrolled step would only slow the build.
  __attribute__((noinline)) static I LookUpBytes(const uint8_t* table, I indices) {
    auto bytes = __builtin_bit_cast(Bytes, indices);
    for (int i = 0; i < 16; ++i) bytes[i] = table[bytes[i]];
    return __builtin_bit_cast(I, bytes);
  }

  // One product of an unsigned and a signed byte fits in 16 bits.
  static CULET_INLINE I DotBytes(I sums, I codes, I x) {
    const auto a = __builtin_bit_cast(Words, codes);
    const auto b = __builtin_bit_cast(Words, x);
    const auto even = __builtin_bit_cast(I, (a & 0xFF) * ((b << 8) >> 8));
    const auto odd = __builtin_bit_cast(I, ((a >> 8) & 0xFF) * (b >> 8));
    return sums + LowWords(even) + (even >> 16) + LowWords(odd) + (odd >> 16);
  }
  static CULET_INLINE I DotWords(I sums, I a, I b) {
    return sums + LowWords(a) * LowWords(b) + (a >> 16) * (b >> 16);
  }

  template <typename V>
  static CULET_INLINE auto Sum(V v) {
    return (v[0] + v[2]) + (v[1] + v[3]);
  }
  template <typename V>
  static CULET_INLINE auto Max(V v) {
    const V other = __builtin_shufflevector(v, v, 2, 3, 0, 1);
    v = v > other ? v : other;
    return v[0] > v[1] ? +v[0] : +v[1];
  }
};

constexpr KernelTable kTable = MakeKernelTable<Portable>("portable");

}  // namespace

const KernelTable& PortableKernels() { return kTable; }

}  // namespace culet::cpu
