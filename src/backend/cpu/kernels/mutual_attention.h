// Attention of a picture's patches over one another (see KeyBlock).
//
// A lane is a query, so nothing is summed or compared across lanes, a head of any even size needs
// no padding, and a query's result does not depend on which others share its tile. Blocks of keys
// fold in ascending order.
#pragma once

#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/rows.h"

namespace culet::cpu {

template <class S, bool kExact>
struct MutualAttentionKernel {
  using V = Vectors<S>;
  using F = typename S::F;
  using I = typename S::I;
  using Tiles = PageAttention<S, kExact>;
  static constexpr int kLanes = S::kLanes;
  static constexpr int kVectors = S::kAttentionVectors;
  static constexpr int kTileQueries = kVectors * kLanes;
  static constexpr int kTileBytes = 4 * kTileQueries;
  static constexpr int kPerWord = kExact ? 1 : 2;
  static constexpr int kNumberBytes = 4 / kPerWord;
  static_assert(kMutualQueries % kTileQueries == 0 && kBlockKeys % 2 == 0);

  // No 32-bit sum can overflow: a score by the Cauchy-Schwarz inequality, a value's by counting.
  static constexpr float kLength = 32000;  // Of a query, and of a block's longest key.
  static constexpr float kWeightPeak = 8191;
  static constexpr float kValuePeak = 2700;
  static_assert(kBlockKeys * (kWeightPeak + 2) * kValuePeak < 2147483648.0F);

  // Numbers are stored times `factor`, and `scale` undoes that. It is NaN if `size` is not finite.
  struct Scaling {
    float factor;
    float scale;
  };

  static CULET_INLINE Scaling ScalingFor(float size, float stored_size) {
    if constexpr (kExact) return {1, 1 + (size - size)};
    if (!(size > 1e-30F && V::IsFinite(size))) return {0, size - size};
    return {stored_size / size, size / stored_size};
  }

  // `out` has room for whole vectors.
  static CULET_INLINE void Encode(const float* x, int count, float factor, std::byte* out) {
    for (int i = 0; i < count; i += kLanes) {
      const F numbers = V::LoadUpTo(x + i, count - i);
      if constexpr (kExact) {
        V::Store(out + 4 * i, numbers);
      } else {
        S::StoreInt16(out + 2 * i, S::RoundToInt(numbers * factor));
      }
    }
  }

  static CULET_INLINE const float* RowOf(RowSpan rows, int row) {
    return reinterpret_cast<const float*>(rows.data + row * rows.stride);
  }

  static CULET_INLINE float Length(const float* x, int count) {
    return __builtin_sqrtf(RowKernels<S>::SumOfSquares(x, count));
  }

  // A head's rows lie too far apart for the processor to fetch by itself.
  static CULET_INLINE void FetchRows(RowSpan rows, int count, int head_dim) {
    for (int row = 0; row < count; ++row) {
      for (int line = 0; line < 4 * head_dim; line += 64) {
        V::Prefetch(rows.data + row * rows.stride + line);
      }
    }
  }

  static void Pack(RowSpan k, RowSpan v, int count, int head_dim, KeyBlock* block) {
    FetchRows(k, count, head_dim);
    FetchRows(v, count, head_dim);
    I longest = {};
    I largest = {};
    for (int key = 0; key < count; ++key) {
      longest = V::Larger(longest, V::Magnitude(V::Splat(Length(RowOf(k, key), head_dim))));
      for (int i = 0; i < head_dim; i += kLanes) {
        largest = V::Larger(largest, V::Magnitude(V::LoadUpTo(RowOf(v, key) + i, head_dim - i)));
      }
    }
    const Scaling of_keys = ScalingFor(V::PeakOf(longest), kLength);
    const Scaling of_values = ScalingFor(V::PeakOf(largest), kValuePeak);
    *block = {of_keys.scale, of_values.scale, count};

    const int row_bytes = head_dim * kNumberBytes;
    std::byte* keys = reinterpret_cast<std::byte*>(block + 1);
    std::byte* values = keys + kBlockKeys * row_bytes;
    std::byte row[4 * kMaxHeadDim];
    for (int key = 0; key < count; ++key) {
      Encode(RowOf(k, key), head_dim, of_keys.factor, row);
      __builtin_memcpy(keys + key * row_bytes, row, row_bytes);
      Encode(RowOf(v, key), head_dim, of_values.factor, row);
      for (int i = 0; i < head_dim; ++i) {
        __builtin_memcpy(values + (i * kBlockKeys + key) * kNumberBytes, row + i * kNumberBytes,
                         kNumberBytes);
      }
    }
  }

  // A tile of queries. Their words [head_dim / kPerWord][kTileQueries] follow, in the room of
  // head_dim rows, and then their numerators [head_dim][kTileQueries].
  struct Queries {
    F scale[kVectors];
    F max_score[kVectors];
    F denominator[kVectors];

    CULET_INLINE std::byte* words() { return reinterpret_cast<std::byte*>(this + 1); }
    CULET_INLINE std::byte* numerators(int head_dim) { return words() + head_dim * kTileBytes; }
  };

  // One tile's dealings with one block.
  struct Weights {
    F scores[kBlockKeys]
            [kVectors];  // Before either scale; then the weights' words, in their place.
    F highest[kVectors];
    F carry[kVectors];  // What the sums so far shrink by, for the new maximum.
    F share[kVectors];  // Of this block's sums.
  };

  static void Prepare(RowSpan q, int count, int head_dim, Queries& tile) {
    __builtin_memset(&tile, 0, sizeof tile + 2 * head_dim * kTileBytes);
    for (F& max_score : tile.max_score) max_score = V::Splat(-__builtin_inff());
    std::byte row[4 * kMaxHeadDim];
    for (int query = 0; query < count; ++query) {
      const Scaling scaling = ScalingFor(Length(RowOf(q, query), head_dim), kLength);
      tile.scale[query / kLanes][query % kLanes] = scaling.scale;
      Encode(RowOf(q, query), head_dim, scaling.factor, row);
      for (int word = 0; word < head_dim / kPerWord; ++word) {
        __builtin_memcpy(tile.words() + word * kTileBytes + 4 * query, row + 4 * word, 4);
      }
    }
  }

  template <int kRows>
  __attribute__((noinline)) static void Scores(const std::byte* keys, int words,
                                               const std::byte* queries, F (*scores)[kVectors],
                                               F* highest) {
    typename Tiles::Fetcher nothing = {};
    F here[kVectors];  // Apart from `highest`, which any store might change.
    Tiles::template Tile<kRows>(keys, 4 * words, queries, kTileBytes, words, nothing,
                                [&](int row, int vector, F sums) __attribute__((always_inline)) {
                                  scores[row][vector] = sums;
                                  here[vector] = row == 0 ? sums : V::Larger(sums, here[vector]);
                                });
    CULET_UNROLL for (int i = 0; i < kVectors; ++i) highest[i] = V::Larger(here[i], highest[i]);
  }

  // kWeightPeak * 2^x for x <= 0, rounded. The cubic's error, 1e-4, is that of the rounding.
  static CULET_INLINE I Weight(F x) {
    x = V::Larger(x, V::Splat(-20.0F));
    const F shifted = x + 12582912.0F;  // 1.5 * 2^23 leaves round(x) in the low bits.
    const F r = x - (shifted - 12582912.0F);
    F series = V::Splat(kWeightPeak * 0.05500893F);
    series = S::Fma(series, r, V::Splat(kWeightPeak * 0.24221096F));
    series = S::Fma(series, r, V::Splat(kWeightPeak * 0.69328293F));
    series = S::Fma(series, r, V::Splat(kWeightPeak));
    return S::RoundToInt(V::FromBits(V::Bits(series) + (V::Bits(shifted) << 23)));
  }

  // Turns one vector of queries' scores into weights, against their highest. Returns their sum.
  static CULET_INLINE F Exponentiate(int keys, int vector, F scale, Weights& weights) {
    const F highest = weights.highest[vector];
    if constexpr (kExact) {
      F sum = {};
      for (int key = 0; key < keys; ++key) {
        sum += weights.scores[key][vector] = V::Exp(weights.scores[key][vector] - highest);
      }
      return sum;
    } else {
      const F to_bits = scale * 1.44269504F;
      const auto weight = [&](int key) __attribute__((always_inline)) {
        return Weight((weights.scores[key][vector] - highest) * to_bits);
      };
      I sum = {};
      for (int key = 0; key < keys; key += 2) {
        const I first = weight(key);
        const I second = key + 1 < keys ? weight(key + 1) : I{};
        sum += first + second;
        weights.scores[key / 2][vector] = V::FromBits(first | (second << 16));
      }
      return V::ToFloat(sum);
    }
  }

  static void Softmax(const KeyBlock& block, Queries& tile, Weights& weights) {
    for (int i = 0; i < kVectors; ++i) {
      const F scale = tile.scale[i] * block.key_scale;
      const F sum = Exponentiate(block.keys, i, scale, weights);
      const F highest = weights.highest[i] * scale;
      const F max_score = V::Larger(highest, tile.max_score[i]);
      const F share = V::Exp(highest - max_score);
      weights.carry[i] = V::Exp(tile.max_score[i] - max_score);
      weights.share[i] = share * block.value_scale;
      tile.denominator[i] = S::Fma(sum, share, tile.denominator[i] * weights.carry[i]);
      tile.max_score[i] = max_score;
    }
  }

  template <int kRows>
  __attribute__((noinline)) static void AddValues(const std::byte* values, int words,
                                                  const Weights& __restrict weights,
                                                  std::byte* __restrict numerators) {
    typename Tiles::Fetcher nothing = {};
    Tiles::template Tile<kRows>(
        values, kBlockKeys * kNumberBytes, reinterpret_cast<const std::byte*>(weights.scores),
        kTileBytes, words, nothing,
        [&](int row, int vector, F sums) __attribute__((always_inline)) {
          std::byte* numerator = numerators + row * kTileBytes + vector * V::kBytes;
          V::Store(numerator,
                   S::Fma(sums, weights.share[vector], V::Load(numerator) * weights.carry[vector]));
        });
  }

  static void Fold(const KeyBlock& block, int head_dim, Queries& tile) {
    const int row_bytes = head_dim * kNumberBytes;
    const auto* keys = reinterpret_cast<const std::byte*>(&block + 1);
    const std::byte* values = keys + kBlockKeys * row_bytes;
    Weights weights;
    for (F& highest : weights.highest) highest = V::Splat(-__builtin_inff());
    Tiles::ForEachTile(block.keys, [&]<int kRows>(int first) {
      Scores<kRows>(keys + first * row_bytes, row_bytes / 4, tile.words(), weights.scores + first,
                    weights.highest);
    });
    Softmax(block, tile, weights);
    Tiles::ForEachTile(head_dim, [&]<int kRows>(int first) {
      AddValues<kRows>(values + first * kBlockKeys * kNumberBytes,
                       (block.keys + kPerWord - 1) / kPerWord, weights,
                       tile.numerators(head_dim) + first * kTileBytes);
    });
  }

  static void Finish(Queries& tile, int count, int head_dim, RowSpan out) {
    for (int query = 0; query < count; ++query) {
      const float inverse = 1 / tile.denominator[query / kLanes][query % kLanes];
      const std::byte* numerator = tile.numerators(head_dim) + 4 * query;
      auto* row = reinterpret_cast<float*>(out.data + query * out.stride);
      for (int i = 0; i < head_dim; ++i) {
        row[i] = V::template LoadAs<float>(numerator + i * kTileBytes) * inverse;
      }
    }
  }

  static void Attend(RowSpan q, int count, int head_dim, RowSpan blocks, int block_count,
                     RowSpan out, std::byte* scratch) {
    const auto for_each_tile = [&](const auto& body) __attribute__((always_inline)) {
      std::byte* tile = scratch;
      for (int first = 0; first < count; first += kTileQueries) {
        body(first, count - first < kTileQueries ? count - first : kTileQueries,
             *reinterpret_cast<Queries*>(tile));
        tile += sizeof(Queries) + 2 * head_dim * kTileBytes;
      }
    };
    FetchRows(q, count, head_dim);
    FetchRows(out, count, head_dim);
    for_each_tile([&](int first, int queries, Queries& tile) {
      Prepare({q.data + first * q.stride, q.stride}, queries, head_dim, tile);
    });
    for (int i = 0; i < block_count; ++i) {
      const auto& block = *reinterpret_cast<const KeyBlock*>(blocks.data + i * blocks.stride);
      for_each_tile([&](int, int, Queries& tile) { Fold(block, head_dim, tile); });
    }
    for_each_tile([&](int first, int queries, Queries& tile) {
      Finish(tile, queries, head_dim, {out.data + first * out.stride, out.stride});
    });
  }
};

}  // namespace culet::cpu
