// Helpers over an instruction set S, which gives:
//   kLanes, and vectors F of floats, I of int32 and Words of int16;
//   the tile sizes kProductTokens, kAttentionRows and kAttentionVectors;
//   Fma, RoundToInt, LoadF16, LoadUint16, LoadInt8, WidenInt8, StoreInt8, StoreInt16, LookUpBytes,
//   DotWords, the Sum and Max of a vector, and what its kByteDot names;
//   perhaps kAllUnitsAreBusy, kKeepsOrder or Pin, which QuantizedTile explains;
//   for PanelProduct, kPanelTokens, kPanelBlocks and FittingPanelBlocks.
//
// Everything in kernels/ is a template on S and calls nothing inline from elsewhere, not even the
// standard library: the linker could pick that copy for a CPU that cannot run it.
#pragma once

#include <cstddef>
#include <cstdint>

#define CULET_INLINE inline __attribute__((always_inline))
#ifdef CULET_SANITIZED  // Instrumenting unrolled kernels takes minutes.
#define CULET_UNROLL
#else
#define CULET_UNROLL _Pragma("GCC unroll 16")
#endif

namespace culet::cpu {

// How an instruction set multiplies weight codes by signed activation codes.
enum class ByteDot : uint8_t {
  kUnsigned,  // DotBytes: sums of four, with unsigned codes; perhaps DotBytesAt, from memory.
  kSigned,    // DotBytes: sums of four, with signed codes.
  kPairs,     // MultiplyBytePairs, AddPairs, WidenPairs and Pin: sums of two, in 16 bits.
};

template <class S>
struct Vectors : S {
  using F = typename S::F;
  using I = typename S::I;
  static constexpr int kLanes = S::kLanes;
  static constexpr int kBytes = kLanes * 4;

  // The weights' zero point that an ActivationBlock is ready for. Where codes may fill a byte, all
  // are shifted to have this one.
  static constexpr int kBlockZero = S::kByteDot == ByteDot::kUnsigned ? 128 : 8;

  // Into the second-level cache, which can wait for more lines at once than the first can.
  static CULET_INLINE void Prefetch(const std::byte* line) { __builtin_prefetch(line, 0, 2); }

  template <typename T>
  static CULET_INLINE T LoadAs(const void* from) {
    T value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
  }
  static CULET_INLINE F Load(const void* from) { return LoadAs<F>(from); }
  static CULET_INLINE I LoadInts(const void* from) { return LoadAs<I>(from); }
  template <typename T>
  static CULET_INLINE void Store(void* to, T value) {
    __builtin_memcpy(to, &value, sizeof value);
  }

  // Lanes from `count` on are zero.
  static CULET_INLINE F LoadUpTo(const float* from, int count) {
    if (count >= kLanes) return Load(from);
    F value = {};
    for (int lane = 0; lane < count; ++lane) value[lane] = from[lane];
    return value;
  }
  static CULET_INLINE void StoreUpTo(float* to, F value, int count) {
    if (count >= kLanes) return Store(to, value);
    for (int lane = 0; lane < count; ++lane) to[lane] = value[lane];
  }

  static CULET_INLINE F Splat(float value) { return value - F{}; }
  static CULET_INLINE I SplatInt(int32_t value) { return value + I{}; }
  static CULET_INLINE F ToFloat(I value) { return __builtin_convertvector(value, F); }
  static CULET_INLINE I Bits(F value) { return __builtin_bit_cast(I, value); }
  static CULET_INLINE F FromBits(I value) { return __builtin_bit_cast(F, value); }
  static CULET_INLINE F LoadBf16(const void* from) { return FromBits(S::LoadUint16(from) << 16); }

  static CULET_INLINE I LaneIndices() {
    I indices;
    CULET_UNROLL for (int lane = 0; lane < kLanes; ++lane) indices[lane] = lane;
    return indices;
  }

  // Magnitudes are compared as integers, under which NaN is above infinity and cannot get lost.
  static CULET_INLINE I Magnitude(F value) { return Bits(value) & 0x7FFFFFFF; }
  template <typename V>
  static CULET_INLINE V Larger(V a, V b) {
    return a > b ? a : b;
  }
  static CULET_INLINE float PeakOf(I magnitudes) {
    return __builtin_bit_cast(float, S::Max(magnitudes));
  }
  static CULET_INLINE bool IsFinite(float value) { return value - value == 0; }

  // Relative error under 3e-7. 0 below -87, e^88 above 88, and NaN for NaN.
  static CULET_INLINE F Exp(F x) {
    const F capped = x > 88.0F ? Splat(88.0F) : x;
    // Adding 1.5 * 2^23 leaves round(x / ln 2) in the low bits.
    const F shifted = S::Fma(capped, Splat(1.44269504F), Splat(12582912.0F));
    const F n = shifted - 12582912.0F;
    F r = S::Fma(n, Splat(-0.693359375F), capped);
    r = S::Fma(n, Splat(2.12194440e-4F), r);
    F series = Splat(1.0F / 720);
    series = S::Fma(series, r, Splat(1.0F / 120));
    series = S::Fma(series, r, Splat(1.0F / 24));
    series = S::Fma(series, r, Splat(1.0F / 6));
    series = S::Fma(series, r, Splat(0.5F));
    series = S::Fma(series, r, Splat(1.0F));
    series = S::Fma(series, r, Splat(1.0F));
    const F power = FromBits(((Bits(shifted) + 127) & 0xFF) << 23);
    return x < -87.0F ? F{} : series * power;
  }
  static CULET_INLINE float Exp(float x) { return Exp(Splat(x))[0]; }

  // 0.5 x (1 + tanh(u)) = x / (1 + e^(-2 u)), with u = sqrt(2 / pi) (x + 0.044715 x^3).
  static CULET_INLINE F Gelu(F x) {
    constexpr float kSlope = -2 * 0.7978845608F;
    return x / (1.0F + Exp(x * S::Fma(x * x, Splat(kSlope * 0.044715F), Splat(kSlope))));
  }

  // Calls tile.template operator()<n>() for the n in [1, kMax] that equals `count`.
  template <int kMax, typename Tile>
  static CULET_INLINE void WithCount(int count, const Tile& tile) {
    if constexpr (kMax > 1) {
      if (count < kMax) return WithCount<kMax - 1>(count, tile);
    }
    tile.template operator()<kMax>();
  }

  // The size of the next tile when `left` items go into the fewest, most even tiles of up to kMax.
  template <int kMax>
  static CULET_INLINE int NextTile(int left) {
    if (left <= kMax) return left;
    return left < 2 * kMax ? (left + 1) / 2 : kMax;
  }
};

}  // namespace culet::cpu
