#include <cmath>
#include <complex>

#include "backend/operations/harness.h"
#include "base/error.h"

namespace culet {
namespace {

using Attention = EachBackend;
CULET_FOR_EACH_BACKEND(Attention);

struct Problem {
  Problem(int tokens, int query_heads, int kv_heads, int size, KvKind layer_kind)
      : heads(query_heads),
        group(query_heads / kv_heads),
        head_dim(size),
        kind(layer_kind),
        q(tokens, heads * size, 1, 2 / std::sqrt(static_cast<float>(size))),
        k(tokens, kv_heads * size, 2),
        v(tokens, kv_heads * size, 3) {}

  // Makes the keys what a K=V layer's are: the values times a gain, with some pairs then turned.
  Problem WithKeysFromValues(int turned_pairs) && {
    pairs = turned_pairs;
    key_gain = Inputs(1, head_dim, 4).values;
    for (float& gain : key_gain) gain = 1 + gain / 4;
    for (size_t first = 0; first < k.values.size(); first += head_dim) {
      float* key = &k.values[first];
      for (int i = 0; i < head_dim; ++i) key[i] = v.values[first + i] * key_gain[i];
      for (int i = 0; i < pairs; ++i) {
        const auto turned = std::complex(key[i], key[head_dim / 2 + i]) *
                            std::polar(1.0F, 0.1F * static_cast<float>(first + i));
        key[i] = turned.real();
        key[head_dim / 2 + i] = turned.imag();
      }
    }
    return std::move(*this);
  }

  Value operator()(ProgramBuilder& ops) const {
    const Value keys = k.Read(ops);
    const Value values = v.Read(ops);
    const Kv kv = key_gain.empty()
                      ? ops.StoreKv(keys, values, kind, head_dim)
                      : ops.StoreKeysEqualToValues(keys, values, kind, key_gain, {head_dim, pairs});
    return ops.Attention(q.Read(ops), kv, kScale);
  }

  std::vector<double> Expected(int token, int head, int window) const {
    const int first = kind == KvKind::kSliding ? std::max(token - window + 1, 0) : 0;
    const int offset = head / group * head_dim;
    std::vector<double> out(head_dim);
    double total = 0;
    const bool in_block = kind == KvKind::kSliding && token >= block.begin && token < block.end;
    for (int j = first; j < (in_block ? block.end : token + 1); ++j) {
      const float* query = q[token] + head * head_dim;
      const double weight =
          std::exp(kScale * std::inner_product(query, query + head_dim, k[j] + offset, 0.0));
      total += weight;
      for (int i = 0; i < head_dim; ++i) out[i] += weight * v[j][offset + i];
    }
    for (double& value : out) value /= total;
    return out;
  }

  void Check(const Rows& outputs, int window, double tolerance) const {
    for (int token = q.rows - 1; token >= 0; token -= token > 70 ? 37 : 1) {
      for (int head = 0; head < heads; ++head) {
        const std::vector<double> expected = Expected(token, head, window);
        for (int i = 0; i < head_dim; ++i) {
          ASSERT_NEAR(outputs[token][head * head_dim + i], expected[i], tolerance)
              << "token " << token << ", head " << head << ", size " << head_dim;
        }
      }
    }
  }

  static constexpr float kScale = 0.75F;
  int heads;
  int group;
  int head_dim;
  KvKind kind;
  Inputs q, k, v;
  std::vector<float> key_gain;
  int pairs = 0;
  Interval block;
};

// Values are about 1 in size and up to 4.5. In `fast` each of q, k, v and the weights is rounded to
// one part in some 8,000 of its peak.
constexpr double kExactTolerance = 2e-5;
constexpr double kFastTolerance = 4e-3;
constexpr double kEightBitTolerance = kFastTolerance * 4095 / 127;

TEST_P(Attention, MatchesTheFormulaAtEveryHeadSizeAndGrouping) {
  for (const Problem& problem :
       {Problem(600, 4, 2, 16, KvKind::kGlobal), Problem(300, 3, 3, 22, KvKind::kSliding),
        Problem(140, 8, 1, 256, KvKind::kSliding), Problem(80, 16, 1, 512, KvKind::kGlobal)}) {
    const int tokens = problem.q.rows;
    problem.Check(Run(problem, tokens, {.precision = Precision::kExact, .window = 100}), 100,
                  kExactTolerance);
    problem.Check(Run(problem, tokens, {.window = 100}), 100, kFastTolerance);
    if (OnGpu()) continue;  // It has no 8-bit cache.
    problem.Check(Run(problem, tokens, {.window = 100, .eight_bit_kv = true}), 100,
                  kEightBitTolerance);
  }
}

TEST_P(Attention, KEqualsVLayersStoreOnlyTheTurnedKeys) {
  const Problem problem = Problem(140, 4, 2, 512, KvKind::kGlobal).WithKeysFromValues(64);
  for (const auto& [options, tolerance, number_bytes] :
       {std::tuple{RunOptions{.precision = Precision::kExact}, kExactTolerance, 4},
        {RunOptions{}, kFastTolerance, 2},
        {RunOptions{.eight_bit_kv = true}, kEightBitTolerance, 1}}) {
    if (OnGpu() && options.eight_bit_kv) continue;
    const Rows tiled = Run(problem, 140, options);
    problem.Check(tiled, 0, tolerance);
    EXPECT_EQ(requirements_.page_bytes.global,
              2 * kPagePositions * (640 * number_bytes + (OnGpu() ? 2 : 8)));
    RunOptions decoding = options;
    decoding.chunk = 1;
    EXPECT_EQ(Run(problem, 140, decoding), tiled);
  }
}

TEST_P(Attention, KEqualsVLayersOfOddShapesStoreWholeKeys) {
  const Problem problem = Problem(100, 2, 1, 32, KvKind::kGlobal).WithKeysFromValues(4);
  problem.Check(Run(problem, 100, {}), 0, kFastTolerance);
}

TEST_P(Attention, EveryRouteGivesTheSameBits) {
  for (const KvKind kind : kKvKinds) {
    const Problem problem(1100, 4, 2, 16, kind);
    for (const Precision precision : {Precision::kFast, Precision::kExact}) {
      RunOptions options{.precision = precision, .chunk = 1, .threads = 1, .window = 200};
      const Rows split = Run(problem, 1100, options);
      EXPECT_EQ(counters_.split_dispatches, 1100);
      RunOptions with_drafts = options;
      with_drafts.chunk = 5;
      EXPECT_EQ(Run(problem, 1100, with_drafts), split);
      EXPECT_EQ(counters_.split_dispatches, 1100 / 5);
      options.split_attention = false;
      EXPECT_EQ(Run(problem, 1100, options), split);
      EXPECT_EQ(counters_.split_dispatches + counters_.split_fallbacks, 0);
      for (const int chunk : {7, 64, 1100}) {
        options.chunk = chunk;
        options.threads = 1 + chunk % 3;
        EXPECT_EQ(Run(problem, 1100, options), split) << "chunk " << chunk;
      }
    }
  }
}

TEST_P(Attention, ABlockLongerThanTheWindowSeesAllOfItsFutureAndAWindowOfItsPast) {
  for (const KvKind kind : kKvKinds) {
    Problem problem(330, 4, 2, 16, kind);
    problem.block = {50, 290};
    for (const Precision precision : {Precision::kFast, Precision::kExact}) {
      RunOptions options{.precision = precision, .window = 40, .block = problem.block};
      const Rows whole = RunWhole(problem, 330, options);
      problem.Check(whole, 40, precision == Precision::kFast ? kFastTolerance : kExactTolerance);
      options.chunk = problem.block.end;
      EXPECT_EQ(Run(problem, 330, options), whole);
    }
  }
}

TEST_P(Attention, AShapeThatCannotSplitFallsBackAndSaysWhy) {
  const Problem problem(70, 100, 1, 8, KvKind::kGlobal);
  if (OnGpu()) {  // It is refused, and so `auto` takes the CPU.
    EXPECT_THROW(Run(problem, 70, {.chunk = 1}), Error);
    return;
  }
  problem.Check(Run(problem, 70, {.chunk = 1}), 0, kFastTolerance);
  EXPECT_EQ(counters_.split_dispatches, 0);
  EXPECT_EQ(counters_.split_fallbacks, 70);
  EXPECT_EQ(counters_.fallback_reason, "too many query heads share a KV head");
}

TEST_P(Attention, ANanReachesExactlyTheRowsThatSeeIt) {
  for (const Precision precision : {Precision::kFast, Precision::kExact}) {
    for (const bool in_key : {true, false}) {
      Problem problem(200, 1, 1, 16, KvKind::kSliding);
      const RunOptions options{.precision = precision, .window = 50};
      const Rows clean = Run(problem, 200, options);
      (in_key ? problem.k : problem.v)[90][5] = NAN;
      const Rows poisoned = Run(problem, 200, options);
      for (int token = 0; token < 200; ++token) {
        if (token >= 90 && token < 140) {
          ASSERT_TRUE(std::isnan(poisoned[token][0])) << token;
        } else {
          ASSERT_EQ(poisoned[token], clean[token]) << token;
        }
      }
    }
  }
}

TEST_P(Attention, TheLargestIntegerSumsDoNotOverflow) {
  Problem problem(128, 1, 1, 512, KvKind::kGlobal);
  std::ranges::fill(problem.q.values, 0.01F);
  std::ranges::fill(problem.k.values, 1.0F);
  std::ranges::fill(problem.v.values, 3.0F);
  std::fill_n(problem.k[0], 512, -1.0F);
  std::fill_n(problem.v[0], 512, -3.0F);
  problem.Check(Run(problem, 128, {}), 0, kFastTolerance);
}

}  // namespace
}  // namespace culet
