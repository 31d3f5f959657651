// Kernels over one row. Lane l of a sum takes channels l, l + kLanes, ... in order.
#pragma once

#include <utility>

#include "backend/cpu/kernels/vector_math.h"
#include "backend/cpu/layouts.h"

namespace culet::cpu {

template <class S>
struct RowKernels {
  using V = Vectors<S>;
  using F = typename S::F;
  using I = typename S::I;
  static constexpr int kLanes = S::kLanes;

  // Rows follow one another, and a step's seldom fit in a core's own caches.
  static CULET_INLINE void FetchAhead(const float* at) {
    if constexpr (kLanes >= 8) __builtin_prefetch(at + 1024);  // Else four times for each line.
  }

  static CULET_INLINE void QuantizeBlock(const float* x, ActivationBlock& out) {
    constexpr int kVectors = kBlock / kLanes;
    F values[kVectors];
    I magnitudes = {};
    CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
      values[i] = V::Load(x + i * kLanes);
      magnitudes = V::Larger(magnitudes, V::Magnitude(values[i]));
    }
    const float peak = V::PeakOf(magnitudes);
    if (!(peak > 1e-30F && V::IsFinite(peak))) {
      out = {.start = kSumBaseBits, .half_start = kSumBaseBits};
      out.scale = out.sum = peak - peak;  // 0, or NaN for infinity and NaN.
      return;
    }
    const float inverse = 127 / peak;
    I halves[2] = {};
    CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
      const I codes = S::RoundToInt(values[i] * inverse);
      S::StoreInt8(out.codes + i * kLanes, codes);
      halves[2 * i / kVectors] += codes;
    }
    // One horizontal sum finds both: each is under 2^12 in size, so they fit in one integer.
    const int32_t both = S::Sum(halves[0] * 65536 + halves[0] + halves[1]);
    const int32_t total = static_cast<int16_t>(both);
    out.scale = peak * (1.0F / 127);
    out.start = kSumBaseBits - V::kBlockZero * total;
    out.half_start = kSumBaseBits - V::kBlockZero * ((both - total) >> 16);
    out.sum = out.scale * static_cast<float>(total);
  }

  static void Quantize(const float* x, int width, ActivationBlock* out) {
    for (int i = 0; i < width; i += kBlock) {
      FetchAhead(x + i);
      FetchAhead(x + i + kBlock / 2);
      FetchAhead(reinterpret_cast<const float*>(out));
      QuantizeBlock(x + i, *out++);
    }
  }

  static CULET_INLINE float SumOfSquares(const float* x, int width) {
    F sums[4] = {};
    int i = 0;
    for (; i + 4 * kLanes <= width; i += 4 * kLanes) {
      CULET_UNROLL for (int j = 0; j < 4; ++j) {
        FetchAhead(x + i + j * kLanes);
        const F value = V::Load(x + i + j * kLanes);
        sums[j] = S::Fma(value, value, sums[j]);
      }
    }
    for (; i < width; i += kLanes) {
      const F value = V::LoadUpTo(x + i, width - i);
      sums[0] = S::Fma(value, value, sums[0]);
    }
    return S::Sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  static void Norm(const float* x, const float* gain, int width, float epsilon, float* out) {
    const float squares = SumOfSquares(x, width);
    // An overflowed sum must not turn the row into zeros: squares - squares makes it NaN.
    const float factor =
        1 / __builtin_sqrtf(squares / static_cast<float>(width) + epsilon) + (squares - squares);
    int i = 0;
    for (; i + kLanes <= width; i += kLanes) {
      FetchAhead(out + i);
      const F normed = V::Load(x + i) * factor;
      V::Store(out + i, gain != nullptr ? normed * V::Load(gain + i) : normed);
    }
    for (; i < width; ++i) out[i] = x[i] * factor * (gain != nullptr ? gain[i] : 1);
  }

  static void Add(const float* a, const float* b, float scale, int width, float* out) {
    for (int i = 0; i < width; i += kLanes) {
      FetchAhead(a + i);
      FetchAhead(b + i);
      FetchAhead(out + i);
      V::Store(out + i, (V::Load(a + i) + V::Load(b + i)) * scale);
    }
  }

  static void Accumulate(const float* x, float weight, int width, float* sum) {
    for (int i = 0; i < width; i += kLanes) {
      FetchAhead(x + i);
      V::Store(sum + i, S::Fma(V::Load(x + i), V::Splat(weight), V::Load(sum + i)));
    }
  }

  static void GeluGate(const float* gate, const float* x, int width, float* out) {
    for (int i = 0; i < width; i += kLanes) {
      V::Store(out + i, V::Gelu(V::Load(gate + i)) * V::Load(x + i));
    }
  }

  static void SigmoidGate(const float* gate, const float* x, int width, float* out) {
    for (int i = 0; i < width; i += kLanes) {
      const F denominator = 1.0F + V::Exp(-V::LoadUpTo(gate + i, width - i));
      V::StoreUpTo(out + i, V::LoadUpTo(x + i, width - i) / denominator, width - i);
    }
  }

  static CULET_INLINE F Clamped(F x, float min, float max) {
    x = V::Splat(min) > x ? V::Splat(min) : x;
    return V::Splat(max) < x ? V::Splat(max) : x;
  }

  static void Clamp(const float* x, float min, float max, int width, float* out) {
    for (int i = 0; i < width; i += kLanes) {
      FetchAhead(x + i);
      FetchAhead(out + i);
      V::Store(out + i, Clamped(V::Load(x + i), min, max));
    }
  }

  static void AccumulateProduct(const float* x, int count, const float* matrix, int width,
                                float* sum) {
    constexpr int kVectors = kBlock / kLanes;
    int first = 0;
    for (; first + kBlock <= width; first += kBlock) {
      F sums[kVectors];
      __builtin_memcpy(sums, sum + first, sizeof sums);
      for (int i = 0; i < count; ++i) {
        CULET_UNROLL for (int j = 0; j < kVectors; ++j) {
          sums[j] =
              S::Fma(V::Load(matrix + i * width + first + j * kLanes), V::Splat(x[i]), sums[j]);
        }
      }
      __builtin_memcpy(sum + first, sums, sizeof sums);
    }
    for (int i = 0; i < count && first < width; ++i) {
      for (int j = first; j < width; ++j) sum[j] += matrix[i * width + j] * x[i];
    }
  }

  static CULET_INLINE F ClampedGeluGate(F gate, F up, const GateBounds& bounds) {
    const F product = V::Gelu(Clamped(gate, bounds.gate[0], bounds.gate[1])) *
                      Clamped(up, bounds.up[0], bounds.up[1]);
    return Clamped(product, bounds.out[0], bounds.out[1]);
  }

  static void FinishGatedUnit(float* sums, const GateBounds* bounds, int tokens, RowSpan floats,
                              RowSpan blocks) {
    const float* end = sums + tokens * 2 * kBlock;
    const GateBounds limits = bounds != nullptr ? *bounds : GateBounds{};
    for (float* gate = sums; gate < end; gate += 2 * kBlock) {
      CULET_UNROLL for (int i = 0; i < kBlock; i += kLanes) {
        const F x = V::Load(gate + i);
        const F up = V::Load(gate + kBlock + i);
        V::Store(gate + i, bounds != nullptr ? ClampedGeluGate(x, up, limits) : V::Gelu(x) * up);
      }
    }
    for (int t = 0; t < tokens; ++t, sums += 2 * kBlock) {
      if (floats.data != nullptr) {
        __builtin_memcpy(floats.data + t * floats.stride, sums, kBlock * sizeof(float));
      }
      if (blocks.data != nullptr) {
        QuantizeBlock(sums, *reinterpret_cast<ActivationBlock*>(blocks.data + t * blocks.stride));
      }
    }
  }

  template <int kStride, int... kLane>
  static CULET_INLINE F MixLanes(F x, std::integer_sequence<int, kLane...> lanes) {
    if constexpr (kStride < kLanes) {
      const F partner = __builtin_shufflevector(x, x, (kLane ^ kStride)...);
      return MixLanes<2 * kStride>(partner + x * F{((kLane & kStride) != 0 ? -1.0F : 1.0F)...},
                                   lanes);
    } else {
      return x;
    }
  }

  // The Walsh-Hadamard transform, scaled to be its own inverse.
  static void Mix(const float* x, int width, float* out) {
    static_assert(kMixedChannels == 8 * 8);
    constexpr int kVectors = kMixedChannels / kLanes;
    for (int first = 0; first < width; first += kMixedChannels) {
      F run[kVectors];
      CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
        run[i] = MixLanes<1>(V::Load(x + first + i * kLanes) * 0.125F,
                             std::make_integer_sequence<int, kLanes>());
      }
      for (int stride = 1; stride < kVectors; stride *= 2) {
        CULET_UNROLL for (int i = 0; i < kVectors; ++i) {
          if ((i & stride) != 0) continue;
          const F difference = run[i] - run[i | stride];
          run[i] += run[i | stride];
          run[i | stride] = difference;
        }
      }
      __builtin_memcpy(out + first, run, sizeof run);
    }
  }

  static void Rotate(const float* x, const float* angles, int pairs, int head_dim, float* out) {
    const int half = head_dim / 2;
    if (pairs < half) __builtin_memcpy(out, x, head_dim * sizeof(float));
    for (int i = 0; i < pairs; i += kLanes) {
      const int count = pairs - i;
      const F cosine = V::LoadUpTo(angles + i, count);
      const F sine = V::LoadUpTo(angles + pairs + i, count);
      const F low = V::LoadUpTo(x + i, count);
      const F high = V::LoadUpTo(x + half + i, count);
      V::StoreUpTo(out + i, low * cosine - high * sine, count);
      V::StoreUpTo(out + half + i, high * cosine + low * sine, count);
    }
  }
};

}  // namespace culet::cpu
