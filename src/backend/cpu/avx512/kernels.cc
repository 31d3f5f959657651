// AVX-512 with VNNI: Ice Lake, Zen 4 and later.
#include <immintrin.h>

#include "backend/cpu/kernels/bf16_product.h"
#include "backend/cpu/kernels/make_table.h"

namespace culet::cpu {
namespace {

struct Avx512Vectors {
  using F = float __attribute__((vector_size(64)));
  using I = int32_t __attribute__((vector_size(64)));
  using Words = int16_t __attribute__((vector_size(64)));
  using Word = int32_t __attribute__((may_alias));
  static constexpr int kLanes = 16;
  static constexpr int kProductTokens = 6;
  static constexpr int kAttentionRows = 6;
  static constexpr int kAttentionVectors = 4;
  static constexpr ByteDot kByteDot = ByteDot::kUnsigned;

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

  // The dot products are in assembly because, given the intrinsics, GCC copies the sums around each
  // one and Clang splits this one into two instructions.
  static CULET_INLINE I DotWords(I sums, I a, I b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
  }

  static CULET_INLINE float Sum(F value) { return _mm512_reduce_add_ps(value); }
  static CULET_INLINE int32_t Sum(I value) { return _mm512_reduce_add_epi32(Raw(value)); }
  static CULET_INLINE float Max(F value) { return _mm512_reduce_max_ps(value); }
  static CULET_INLINE int32_t Max(I value) { return _mm512_reduce_max_epi32(Raw(value)); }
};

// Zen has spare vector units for unpacking, but needs one of them to broadcast.
struct Avx512 : Avx512Vectors {
  static CULET_INLINE I DotBytes(I sums, I codes, I x) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(x));
    return sums;
  }
  static CULET_INLINE I DotBytesAt(I sums, I codes, const void* x) {
    asm("vpdpbusd %2%{1to16%}, %1, %0"
        : "+v"(sums)
        : "v"(codes), "m"(*static_cast<const Word*>(x)));
    return sums;
  }
};

// Intel's cores do all vector work on the two units that multiply, and load too slowly for a
// broadcast in every product. A panel's tile of 64 rows by 3 tokens needs the least of both.
struct Avx512Intel : Avx512Vectors {
  static constexpr bool kAllUnitsAreBusy = true;
  static constexpr int kPanelTokens = 3;
  static constexpr int kPanelBlocks = 12;
  static constexpr bool kKeepsOrder = true;

  // The cores from before VBMI have a first-level cache of 32 KiB, not 48.
  static CULET_INLINE int FittingPanelBlocks() {
    return __builtin_cpu_supports("avx512vbmi") ? kPanelBlocks : 8;
  }

  // Has the value computed by here.
  static CULET_INLINE void Pin(F& value) { asm volatile("" : "+v"(value)); }

  // Volatile keeps them in order. Else the compiler hoists loads until it runs out of registers.
  static CULET_INLINE I DotBytes(I sums, I codes, I x) {
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(x));
    return sums;
  }
};

// In assembly, so that the compiler is never told that it may use these elsewhere.
struct Avx512Bf16 : Avx512 {
  static CULET_INLINE I RoundToBf16(F low, F high) {
    I pairs;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(low), "v"(high));
    return pairs;
  }
  static CULET_INLINE F DotBf16(F sums, I a, I b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
  }
};

constexpr KernelTable MakeTable(CoreMaker maker, bool has_bf16) {
  KernelTable table = MakeKernelTable<Avx512>("avx512");
  if (maker == CoreMaker::kIntel) {
    table.fetch_across_pages = true;
    table.multiply_quantized = MultiplyQuantized<Avx512Intel>;
    table.multiply_by_panels = MultiplyByPanels<Avx512Intel>;
    table.min_panel_tokens = 24;
  }
  if (has_bf16) {
    table.round_to_bf16 = Bf16Product<Avx512Bf16>::Round;
    table.multiply_bf16 = Bf16Product<Avx512Bf16>::Multiply;
  }
  return table;
}

template <CoreMaker kMaker>
constexpr KernelTable kTables[2] = {MakeTable(kMaker, false), MakeTable(kMaker, true)};

}  // namespace

const KernelTable& Avx512Kernels(CoreMaker maker) {
  const auto& tables =
      maker == CoreMaker::kIntel ? kTables<CoreMaker::kIntel> : kTables<CoreMaker::kOther>;
  return tables[__builtin_cpu_supports("avx512bf16") ? 1 : 0];
}

}  // namespace culet::cpu
