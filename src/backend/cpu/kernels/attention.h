// Attention over one page at a time (see HeadLayout). A page's 64 positions are always summed in
// the same lanes and order, whichever of them a query sees and whatever other queries share the
// call, so prefill, decode and the split path give the same bits.
#pragma once

#include "backend/cpu/kernels/head_codec.h"

namespace culet::cpu {

template <class S, bool kExact>
struct PageAttention {
  using V = Vectors<S>;
  using F = typename S::F;
  using I = typename S::I;
  using Codec = HeadCodec<S, kExact>;
  static constexpr int kLanes = S::kLanes;
  static constexpr int kPageWords = Codec::kPageWords;
  static constexpr int kPageVectors = kPagePositions / kLanes;
  static constexpr int kTileVectors = S::kAttentionVectors;

  // Memory to prefetch, a line at a time, while tiles are multiplied.
  struct Fetcher {
    const std::byte* next;
    const std::byte* end;
    int pace;  // Bytes for each line that a tile reads.
  };

  // What a tile accumulates in. A set may have a form of its own for DotWords, which converts to I.
  static CULET_INLINE auto NoSums() {
    if constexpr (!kExact && requires { typename S::WordSums; }) {
      return typename S::WordSums{};
    } else {
      return I{};
    }
  }

  // Calls finish(row, vector, sums) with the sums over `words` words of left[row][word] times
  // right[word][kTileVectors vectors].
  template <int kRows, typename Finish>
  static CULET_INLINE void Tile(const std::byte* left, size_t left_stride, const std::byte* right,
                                size_t right_stride, int words, Fetcher& fetcher,
                                const Finish& finish) {
    decltype(NoSums()) sums[kRows][kTileVectors] = {};
    auto [fetch, fetch_end, pace] = fetcher;
    for (int word = 0; word < words; ++word, left += 4, right += right_stride) {
      if (fetch < fetch_end) {
        CULET_UNROLL for (int line = 0; line < kTileVectors * V::kBytes; line += 64) {
          V::Prefetch(fetch);
          fetch += pace;
        }
      }
      I columns[kTileVectors];
      CULET_UNROLL for (int i = 0; i < kTileVectors; ++i) {
        columns[i] = V::LoadInts(right + i * V::kBytes);
      }
      CULET_UNROLL for (int row = 0; row < kRows; ++row) {
        const I x = V::SplatInt(V::template LoadAs<int32_t>(left + row * left_stride));
        CULET_UNROLL for (int i = 0; i < kTileVectors; ++i) {
          if constexpr (kExact) {
            sums[row][i] =
                V::Bits(S::Fma(V::FromBits(columns[i]), V::FromBits(x), V::FromBits(sums[row][i])));
          } else {
            sums[row][i] = S::DotWords(sums[row][i], columns[i], x);
          }
        }
      }
    }
    fetcher.next = fetch;
    CULET_UNROLL for (int row = 0; row < kRows; ++row) {
      CULET_UNROLL for (int i = 0; i < kTileVectors; ++i) {
        const auto total = static_cast<I>(sums[row][i]);
        finish(row, i, kExact ? V::FromBits(total) : V::ToFloat(total));
      }
    }
  }

  // One query's dealings with one page.
  struct alignas(64) Weights {
    float scores[kPagePositions];  // q . k, before either scale.
    int32_t words[kPageWords];     // exp(score - max) times the value's scale, encoded.
    float scale;                   // Of `words`.
    float carry;                   // What the sum so far shrinks by, for the new maximum.
  };

  template <int kRows>
  __attribute__((noinline)) static void Scores(const HeadLayout& layout, const std::byte* keys,
                                               const Query* queries, Fetcher& fetcher,
                                               Weights* weights) {
    for (int first = 0; first < kPagePositions; first += kTileVectors * kLanes) {
      Tile<kRows>(reinterpret_cast<const std::byte*>(queries->words), sizeof(Query),
                  keys + 4 * first, Codec::kKeyRowBytes, layout.key_words, fetcher,
                  [&](int row, int vector, F sums) __attribute__((always_inline)) {
                    V::Store(weights[row].scores + first + vector * kLanes, sums);
                  });
    }
  }

  static CULET_INLINE void Softmax(const KeyValueScales& scales, int first_position,
                                   const Query& query, Weights& weights, PartialSum& sum) {
    const int begin = query.begin - first_position;
    const int end = query.end - first_position;
    if (begin >= kPagePositions || end <= 0) {
      __builtin_memset(weights.words, 0, sizeof weights.words);
      weights.scale = 0;
      weights.carry = 1;
      return;
    }
    const auto sees = [&](int vector) __attribute__((always_inline)) {
      const I slots = V::LaneIndices() + vector * kLanes;
      return (slots >= begin) & (slots < end);
    };
    const F lowest = V::Splat(-__builtin_inff());
    F scores[kPageVectors];
    F highest = lowest;
    CULET_UNROLL for (int i = 0; i < kPageVectors; ++i) {
      const F score = V::Load(weights.scores + i * kLanes) * V::Load(scales.keys + i * kLanes);
      scores[i] = sees(i) ? score * query.scale : lowest;
      highest = V::Larger(scores[i], highest);
    }
    const float max_score = V::Larger(S::Max(highest), sum.max_score);
    F denominator = {};
    I magnitudes = {};
    CULET_UNROLL for (int i = 0; i < kPageVectors; ++i) {
      const F weight = V::Exp(scores[i] - max_score);
      denominator += weight;
      scores[i] = sees(i) ? weight * V::Load(scales.values + i * kLanes) : F{};
      magnitudes = V::Larger(magnitudes, V::Magnitude(scores[i]));
    }
    const float peak = V::PeakOf(magnitudes);
    const float factor = peak > Codec::kNegligible ? Codec::kWeightPeak / peak : 0;
    CULET_UNROLL for (int i = 0; i < kPageVectors; ++i) {
      Codec::Encode(scores[i], factor, weights.words, i * kLanes);
    }
    weights.scale = kExact ? 1 : peak * (1 / Codec::kWeightPeak);
    weights.carry = max_score == sum.max_score ? 1 : V::Exp(sum.max_score - max_score);
    sum.denominator = sum.denominator * weights.carry + S::Sum(denominator);
    sum.max_score = max_score;
  }

  template <int kRows>
  __attribute__((noinline)) static void AddValues(const HeadLayout& layout, const std::byte* values,
                                                  const Weights* weights, Fetcher& fetcher,
                                                  RowSpan sums) {
    const int head_dim = layout.head_dim;
    const size_t stride = 4 * static_cast<size_t>(layout.value_lanes);
    for (int first = 0; first < head_dim; first += kTileVectors * kLanes) {
      Tile<kRows>(reinterpret_cast<const std::byte*>(weights->words), sizeof(Weights),
                  values + 4 * first, stride, kPageWords, fetcher,
                  [&](int row, int vector, F added) __attribute__((always_inline)) {
                    std::byte* numerator = sums.data + row * sums.stride + sizeof(PartialSum) +
                                           4 * (first + vector * kLanes);
                    V::Store(numerator, S::Fma(added, V::Splat(weights[row].scale),
                                               V::Load(numerator) * weights[row].carry));
                  });
    }
  }

  template <typename Body>
  static CULET_INLINE void ForEachTile(int count, const Body& body) {
    for (int first = 0; first < count;) {
      const int rows = V::template NextTile<S::kAttentionRows>(count - first);
      V::template WithCount<S::kAttentionRows>(
          rows, [&]<int kRows>() { body.template operator()<kRows>(first); });
      first += rows;
    }
  }

  static void AttendPage(const HeadLayout& layout, const std::byte* head, const std::byte* upcoming,
                         int first_position, const Query* queries, int count, RowSpan sums,
                         std::byte* scratch) {
    Weights weights[kMaxQueries];
    // The next page should arrive over the whole of this one, which one tile or two read.
    Fetcher fetcher{upcoming, upcoming != nullptr ? upcoming + layout.bytes : nullptr,
                    count <= S::kAttentionRows ? 64 : 32};
    const auto operands = Codec::Open(layout, head, scratch);
    ForEachTile(count, [&]<int kRows>(int first) {
      Scores<kRows>(layout, operands.keys, queries + first, fetcher, weights + first);
    });
    for (int i = 0; i < count; ++i) {
      Softmax(*reinterpret_cast<const KeyValueScales*>(head), first_position, queries[i],
              weights[i], *reinterpret_cast<PartialSum*>(sums.data + i * sums.stride));
    }
    ForEachTile(count, [&]<int kRows>(int first) {
      AddValues<kRows>(layout, operands.values, weights + first, fetcher,
                       RowSpan{sums.data + first * sums.stride, sums.stride});
    });
  }
};

template <class S>
void FoldPartialSum(const PartialSum* later, int value_lanes, PartialSum* total) {
  using V = Vectors<S>;
  if (later->denominator == 0) return;
  const float max_score = V::Larger(later->max_score, total->max_score);
  const float total_share = V::Exp(total->max_score - max_score);
  const float later_share = V::Exp(later->max_score - max_score);
  total->max_score = max_score;
  total->denominator = total->denominator * total_share + later->denominator * later_share;
  const auto* from = reinterpret_cast<const float*>(later + 1);
  auto* to = reinterpret_cast<float*>(total + 1);
  for (int i = 0; i < value_lanes; i += S::kLanes) {
    V::Store(to + i,
             S::Fma(V::Load(from + i), V::Splat(later_share), V::Load(to + i) * total_share));
  }
}

template <class S>
void DividePartialSum(const PartialSum* total, int head_dim, float* out) {
  using V = Vectors<S>;
  const float inverse = 1 / total->denominator;
  const auto* numerator = reinterpret_cast<const float*>(total + 1);
  for (int i = 0; i < head_dim; i += S::kLanes) {
    V::StoreUpTo(out + i, V::Load(numerator + i) * inverse, head_dim - i);
  }
}

}  // namespace culet::cpu
