// Between float rows and the bytes of a cached head (see HeadLayout).
#pragma once

#include <utility>

#include "backend/cpu/kernels/rows.h"
#include "base/kv_page.h"

namespace culet::cpu {

// With kExact, words are floats. Otherwise they are pairs of int16, scaled so that no sum can leave
// 32 bits: |q . k| <= (23000 + 12) * 4095 * sqrt(512) < 2^31, and 64 * 8191 * 4095 < 2^31.
template <class S, bool kExact>
struct HeadCodec {
  using V = Vectors<S>;
  using F = typename S::F;
  using I = typename S::I;
  static constexpr int kLanes = S::kLanes;
  static constexpr int kPerWord = kExact ? 1 : 2;
  static constexpr int kNumberBytes = 4 / kPerWord;
  static constexpr int kPageWords = kPagePositions / kPerWord;
  static constexpr int kKeyRowBytes = 4 * kPagePositions;
  static constexpr float kStoredPeak = 4095;
  static constexpr float kQueryLength = 23000;
  static constexpr float kWeightPeak = 8191;
  static constexpr float kNegligible = 1e-30F;

  // Writes numbers `first` onwards: x * factor, or with kExact x itself.
  static CULET_INLINE void Encode(F x, float factor, int32_t* words, int first) {
    if constexpr (kExact) {
      V::Store(words + first, x);
    } else {
      S::StoreInt16(words + first / 2, S::RoundToInt(x * factor));
    }
  }

  // Encodes a row so that `size` becomes `target`, and returns its scale.
  static CULET_INLINE float EncodeRow(const float* x, int width, float size, float target,
                                      int32_t* words) {
    const bool usable = V::IsFinite(size) && size > kNegligible;
    const float factor = usable ? target / size : 0;
    for (int i = 0; i < width; i += kLanes) {
      Encode(usable ? V::LoadUpTo(x + i, width - i) : F{}, factor, words, i);
    }
    if (!usable) return size * 0;  // NaN for infinity and NaN.
    return kExact ? 1 : size / target;
  }

  static CULET_INLINE I Magnitudes(const float* x, int width) {
    I magnitudes = {};
    for (int i = 0; i < width; i += kLanes) {
      magnitudes = V::Larger(magnitudes, V::Magnitude(V::LoadUpTo(x + i, width - i)));
    }
    return magnitudes;
  }

  // Numbers are cut to their low kStoredBytes. Only this position's part of a value word is
  // written: another thread may have the rest.
  template <int kStoredBytes>
  static CULET_INLINE void Scatter(const HeadLayout& layout, const int32_t* key,
                                   const int32_t* value, int slot, std::byte* head) {
    constexpr int kWordBytes = kPerWord * kStoredBytes;
    const auto copy = [](std::byte* to, const int32_t* words, int number) {
      __builtin_memcpy(to, reinterpret_cast<const std::byte*>(words) + number * kNumberBytes,
                       kStoredBytes);
    };
    std::byte* keys = head + sizeof(KeyValueScales) + slot * kWordBytes;
    for (int i = 0, count = layout.stored_key_words; i < count; ++i) {
      CULET_UNROLL for (int j = 0; j < kPerWord; ++j) {
        copy(keys + i * kPagePositions * kWordBytes + j * kStoredBytes, key, i * kPerWord + j);
      }
    }
    std::byte* values = head + layout.values_offset +
                        slot / kPerWord * kWordBytes * layout.value_lanes +
                        slot % kPerWord * kStoredBytes;
    for (int i = 0, count = layout.head_dim; i < count; ++i)
      copy(values + i * kWordBytes, value, i);
  }

  static void Store(const HeadLayout& layout, const float* key, const float* value, int slot,
                    std::byte* head) {
    const int pairs = layout.turned_pairs;
    const int key_width = pairs > 0 ? 2 * pairs : layout.head_dim;
    float turned[kMaxHeadDim];
    for (int i = 0; i < pairs; i += kLanes) {
      V::Store(turned + i, V::Load(key + i) * layout.key_factor);
      V::Store(turned + pairs + i, V::Load(key + layout.head_dim / 2 + i) * layout.key_factor);
    }
    if (pairs > 0) key = turned;
    float mixed_value[kMaxHeadDim];
    if (layout.mixed) {
      RowKernels<S>::Mix(key, key_width, turned);
      RowKernels<S>::Mix(value, layout.head_dim, mixed_value);
      key = turned;
      value = mixed_value;
    }
    I key_sizes = Magnitudes(key, key_width);
    I value_sizes = Magnitudes(value, layout.head_dim);
    // Values that stand in for keys enter the same integer sum, so they need the same scale.
    if (pairs > 0) key_sizes = value_sizes = V::Larger(key_sizes, value_sizes);

    const float target = layout.number_bytes == 1 ? 127 : kStoredPeak;
    auto* scales = reinterpret_cast<KeyValueScales*>(head);
    int32_t keys[kMaxHeadDim];
    int32_t values[kMaxHeadDim];
    scales->keys[slot] = EncodeRow(key, key_width, V::PeakOf(key_sizes), target, keys);
    scales->values[slot] =
        EncodeRow(value, layout.head_dim, V::PeakOf(value_sizes), target, values);
    if (layout.number_bytes == 1) return Scatter<1>(layout, keys, values, slot, head);
    Scatter<kNumberBytes>(layout, keys, values, slot, head);
  }

  static void PrepareQuery(const HeadLayout& layout, const float* q, float score_scale,
                           Query& query) {
    float gained[kMaxHeadDim];
    if (layout.turned_pairs > 0) {
      for (int i = 0; i < layout.head_dim; i += kLanes) {
        V::Store(gained + i, V::Load(q + i) * V::Load(layout.query_gains + i));
      }
      q = gained;
    }
    if (layout.mixed) {
      RowKernels<S>::Mix(q, layout.head_dim, gained);
      q = gained;
    }
    const float length = __builtin_sqrtf(RowKernels<S>::SumOfSquares(q, layout.head_dim));
    query.scale = EncodeRow(q, layout.head_dim, length, kQueryLength, query.words) * score_scale;
  }

  // Writes `words` whole words from stored ones.
  static CULET_INLINE void CopyWords(const HeadLayout& layout, const std::byte* from, int words,
                                     std::byte* to) {
    if (layout.number_bytes != 1) {
      for (int i = 0; i < 4 * words; i += V::kBytes) V::Store(to + i, V::LoadInts(from + i));
    } else {
      for (int i = 0; i < 2 * words; i += V::kBytes / 2)
        V::Store(to + 2 * i, S::WidenInt8(from + i));
    }
  }

  // A cell is what transposing moves whole: one float, or two channels of two positions.
  static constexpr int kCells = kLanes / kPerWord;

  // Interleaves the cells of the low (0) or high (1) halves of two vectors.
  template <int kHalf, int... kLane>
  static CULET_INLINE I Zip(I a, I b, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(a, b,
                                   (kLane / kPerWord % 2 * kLanes + kHalf * kLanes / 2 +
                                    kLane / kPerWord / 2 * kPerWord + kLane % kPerWord)...);
  }

  // Within each cell, from words of adjacent positions to words of adjacent channels.
  template <int... kNumber>
  static CULET_INLINE I TurnCells(I cells, std::integer_sequence<int, kNumber...> /*numbers*/) {
    const auto numbers = __builtin_bit_cast(typename S::Words, cells);
    return __builtin_bit_cast(
        I, __builtin_shufflevector(numbers, numbers,
                                   (kNumber / 4 * 4 + kNumber % 2 * 2 + kNumber / 2 % 2)...));
  }

  // Writes channels [first, end) of the keys from the same channels of the values.
  static void KeysFromValues(const HeadLayout& layout, const std::byte* values, int first, int end,
                             std::byte* keys) {
    constexpr auto kEachLane = std::make_integer_sequence<int, kLanes>();
    const size_t stride = 4 * static_cast<size_t>(layout.value_lanes);
    for (int word = 0; word < kPageWords; word += kCells) {
      for (int channel = first; channel < end; channel += kLanes) {
        I square[kCells];
        CULET_UNROLL for (int i = 0; i < kCells; ++i) {
          square[i] = V::LoadInts(values + (word + i) * stride + 4 * channel);
        }
        CULET_UNROLL for (int round = 1; round < kCells; round *= 2) {
          I zipped[kCells];
          CULET_UNROLL for (int i = 0; i < kCells / 2; ++i) {
            zipped[2 * i] = Zip<0>(square[i], square[i + kCells / 2], kEachLane);
            zipped[2 * i + 1] = Zip<1>(square[i], square[i + kCells / 2], kEachLane);
          }
          CULET_UNROLL for (int i = 0; i < kCells; ++i) square[i] = zipped[i];
        }
        CULET_UNROLL for (int i = 0; i < kCells; ++i) {
          if constexpr (!kExact) {
            square[i] = TurnCells(square[i], std::make_integer_sequence<int, 2 * kLanes>());
          }
          V::Store(keys + (channel / kPerWord + i) * kKeyRowBytes + 4 * word * kPerWord, square[i]);
        }
      }
    }
  }

  struct Operands {
    const std::byte* keys;
    const std::byte* values;
  };

  // A head's keys and values as whole words: where they lie if they are stored so, else in
  // `scratch`.
  static CULET_INLINE Operands Open(const HeadLayout& layout, const std::byte* head,
                                    std::byte* scratch) {
    const Operands stored{head + sizeof(KeyValueScales), head + layout.values_offset};
    Operands whole = stored;
    if (layout.number_bytes == 1) {
      std::byte* values = scratch + layout.key_words * kKeyRowBytes;
      CopyWords(layout, stored.values, kPageWords * layout.value_lanes, values);
      whole = {scratch, values};
      if (layout.turned_pairs == 0) {
        CopyWords(layout, stored.keys, layout.key_words * kPagePositions, scratch);
      }
    }
    if (layout.turned_pairs == 0) return whole;

    const int half_dim = layout.head_dim / 2;
    const int words = layout.turned_pairs / kPerWord * kPagePositions;  // In each half.
    for (int half = 0; half < 2; ++half) {
      const int first = half * half_dim;
      CopyWords(layout, stored.keys + half * words * kPerWord * layout.number_bytes, words,
                scratch + first / kPerWord * kKeyRowBytes);
      KeysFromValues(layout, whole.values, first + layout.turned_pairs, first + half_dim, scratch);
    }
    return {scratch, whole.values};
  }
};

}  // namespace culet::cpu
