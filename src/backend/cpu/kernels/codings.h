// Reading a quantised strip (see PackedMatrix) into vectors.
#pragma once

#include "backend/cpu/kernels/vector_math.h"
#include "backend/cpu/layouts.h"

namespace culet::cpu {

// `half` is which of a strip's two vectors of rows.
template <class S, int kStoredBits, int kGroupCols, bool kWithOffsets, bool kWithTable = false>
struct StripReader {
  using V = Vectors<S>;
  using F = typename S::F;
  using I = typename S::I;

  static constexpr int kGroup = kGroupCols;
  static constexpr bool kHasOffsets = kWithOffsets;
  static constexpr int kBits = kWithTable ? 8 : kStoredBits;  // Of what Codes() returns.
  static constexpr int kZero = kWithOffsets ? 0 : 1 << (kBits - 1);
  static constexpr int kSteps = kGroup / 4;
  static constexpr int kPlaneBytes = 2 * V::kBytes;
  static constexpr int kGroupBytes = kSteps * kStoredBits / 8 * kPlaneBytes;
  static constexpr bool kF16Multipliers = kWithTable && kGroup == 16;
  // Of one group.
  static constexpr int kMultiplierBytes = (kWithOffsets || kF16Multipliers ? 4 : 2) * S::kLanes;

  // Four bytes of `kWidth` bits each, moved from bit `from` of their byte to bit `to`.
  template <int kWidth>
  static CULET_INLINE I MoveBits(I bytes, int from, int to) {
    const auto mask = static_cast<int32_t>(0x01010101U * (((1U << kWidth) - 1) << to));
    return (to >= from ? bytes << (to - from) : bytes >> (from - to)) & mask;
  }

  // Four unsigned codes in each lane, shifted left by kShift.
  template <int kShift = 0>
  static CULET_INLINE I Codes(const PackedMatrix& matrix, const std::byte* group, int step,
                              int half) {
    const std::byte* planes = group + half * V::kBytes;
    if constexpr (kStoredBits == 8) return V::LoadInts(planes + step * kPlaneBytes);
    if constexpr (kStoredBits == 6) {
      static_assert(kShift == 0);
      const auto plane = [&](int i) __attribute__((always_inline)) {
        return V::LoadInts(planes + (step / 4 * 3 + i) * kPlaneBytes);
      };
      if (step % 4 < 3) return MoveBits<6>(plane(step % 4), 0, 0);
      return MoveBits<2>(plane(0), 6, 0) | MoveBits<2>(plane(1), 6, 2) |
             MoveBits<2>(plane(2), 6, 4);
    }
    const I low = MoveBits<4>(V::LoadInts(planes + step / 2 * kPlaneBytes), step % 2 * 4, kShift);
    if constexpr (kWithTable) return S::LookUpBytes(matrix.levels, low);
    if constexpr (kStoredBits == 4) return low;
    return low | MoveBits<1>(V::LoadInts(planes + kSteps / 2 * kPlaneBytes), step, 4 + kShift);
  }

  // A group's scales (`which` 0) or offsets (1).
  static CULET_INLINE F Factor(const PackedMatrix& matrix, const std::byte* header,
                               const std::byte* multipliers, int which, int half) {
    const int first = (2 * which + half) * S::kLanes;
    if constexpr (kF16Multipliers) return S::LoadF16(multipliers + 2 * first);
    F factor;
    if (__builtin_expect(matrix.format == Format::kF16, 1)) {
      factor = S::LoadF16(header + 2 * first);
    } else if (matrix.format == Format::kBf16) {
      factor = V::LoadBf16(header + 2 * first);
    } else {
      factor = V::Load(header + 4 * first);
    }
    if (matrix.has_multipliers) factor *= V::ToFloat(S::LoadInt8(multipliers + first));
    return factor;
  }

  static CULET_INLINE const std::byte* Multipliers(const PackedMatrix& matrix,
                                                   const std::byte* header) {
    return header + (kWithOffsets ? 2 : 1) * matrix.scale_bytes;
  }
};

// Calls body.template operator()<Reader>() with the reader of a quantised coding.
template <class S, typename Body>
CULET_INLINE void WithReader(Coding coding, const Body& body) {
  switch (coding) {
    case Coding::k4:
      return body.template operator()<StripReader<S, 4, 32, false>>();
    case Coding::k4Offset:
      return body.template operator()<StripReader<S, 4, 32, true>>();
    case Coding::k4Table:
      return body.template operator()<StripReader<S, 4, 32, false, true>>();
    case Coding::k4HalfTable:
      return body.template operator()<StripReader<S, 4, 16, false, true>>();
    case Coding::k4Half:
      return body.template operator()<StripReader<S, 4, 16, false>>();
    case Coding::k4HalfOffset:
      return body.template operator()<StripReader<S, 4, 16, true>>();
    case Coding::k5:
      return body.template operator()<StripReader<S, 5, 32, false>>();
    case Coding::k5Offset:
      return body.template operator()<StripReader<S, 5, 32, true>>();
    case Coding::k6Half:
      return body.template operator()<StripReader<S, 6, 16, false>>();
    case Coding::k6Offset:
      return body.template operator()<StripReader<S, 6, 32, true>>();
    case Coding::k8:
      return body.template operator()<StripReader<S, 8, 32, false>>();
    case Coding::k8Offset:
      return body.template operator()<StripReader<S, 8, 32, true>>();
    case Coding::kFloat:
    case Coding::kBounded:
      return;
  }
}

}  // namespace culet::cpu
