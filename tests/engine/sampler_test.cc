#include "engine/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "engine/loop_guard.h"

namespace culet {
namespace {

constexpr int kDraws = 20000;

// Token i has probability (i + 1) / 10.
const std::vector<float> kLogits = {std::log(1.0F), std::log(2.0F), std::log(3.0F), std::log(4.0F)};

void ExpectShares(SamplingOptions options, const std::vector<double>& weights, float softcap = 0) {
  options.seed = 1;
  Sampler sampler(options, {.top_k = 0, .top_p = 1}, softcap, {});
  std::vector<int> counts(kLogits.size());
  for (int position = 0; position < kDraws; ++position) {
    std::vector<float> logits = kLogits;
    ++counts[sampler.Choose(logits, position)];
  }
  double total = 0;
  for (const double weight : weights) total += weight;
  for (size_t i = 0; i < counts.size(); ++i) {
    const double share = weights[i] / total;
    EXPECT_NEAR(counts[i], kDraws * share, 4 * std::sqrt(kDraws * share * (1 - share))) << i;
  }
}

TEST(Sampler, DrawsFromTheDistribution) { ExpectShares({}, {1, 2, 3, 4}); }
TEST(Sampler, TemperatureZeroIsGreedy) { ExpectShares({.temperature = 0}, {0, 0, 0, 1}); }
TEST(Sampler, TemperatureSharpens) { ExpectShares({.temperature = 0.5F}, {1, 4, 9, 16}); }
TEST(Sampler, TopKKeepsTheBest) { ExpectShares({.top_k = 2}, {0, 0, 3, 4}); }
TEST(Sampler, TopPKeepsTheTokenThatCrossesIt) { ExpectShares({.top_p = 0.75F}, {0, 2, 3, 4}); }
TEST(Sampler, MinPIsRelativeToTheBest) { ExpectShares({.min_p = 0.6F}, {0, 0, 3, 4}); }

TEST(Sampler, TemperatureComesAfterTheCap) {
  std::vector<double> weights;
  weights.reserve(kLogits.size());
  for (const float logit : kLogits) weights.push_back(std::exp(std::tanh(logit) / 0.5));
  ExpectShares({.temperature = 0.5F}, weights, 1);
}

TEST(Sampler, ASuppressedTopLogitIsNeverChosen) {
  for (const float temperature : {0.0F, 100.0F}) {
    Sampler sampler({.temperature = temperature, .seed = 1}, {}, 30, {3});
    for (int position = 0; position < 200; ++position) {
      std::vector<float> logits = kLogits;
      ASSERT_NE(sampler.Choose(logits, position), 3);
    }
  }
}

TEST(Sampler, RefusesOptionsOutOfRange) {
  for (const SamplingOptions& options : std::vector<SamplingOptions>{{.temperature = -1},
                                                                     {.temperature = NAN},
                                                                     {.top_k = -1},
                                                                     {.top_p = 1.5F},
                                                                     {.min_p = 2}}) {
    EXPECT_THROW(Sampler(options, {}, 0, {}), Error);
  }
}

TEST(Logits, FindBestAgreesWithAFullSortTiesIncluded) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<float> logits(1 + random() % 1000);
    std::vector<std::pair<float, TokenId>> sorted;
    for (float& logit : logits) {
      logit = static_cast<float>(random() % 50);
      sorted.emplace_back(-logit, sorted.size());
    }
    std::ranges::sort(sorted);
    const size_t count = 1 + random() % 100;
    std::vector<Candidate> best;
    FindBest(logits, static_cast<int>(count), best);
    ASSERT_EQ(best.size(), std::min(count, logits.size()));
    for (size_t i = 0; i < best.size(); ++i) ASSERT_EQ(best[i].id, sorted[i].second);
  }
}

TEST(Logits, ANonFiniteOneIsFoundAnywhere) {
  std::vector<float> logits(150, 1e30F);
  EXPECT_TRUE(AllFinite(logits));
  for (float& logit : logits) {
    for (const float broken : {NAN, INFINITY, -INFINITY}) {
      logit = broken;
      ASSERT_FALSE(AllFinite(logits));
    }
    logit = 0;
  }
}

template <typename Script>
int StoppedAt(int length, const Script& token_at) {
  LoopGuard guard;
  std::vector<TokenId> output;
  for (int i = 0; i < length; ++i) {
    output.push_back(token_at(i));
    if (guard.IsLooping(output)) return i + 1;
  }
  return -1;
}

TEST(LoopGuard, StopsACycle) {
  EXPECT_EQ(StoppedAt(10000, [](int i) { return i < 100 ? 1000 + i : i % 7; }), 100 + 2048);
  EXPECT_EQ(StoppedAt(10000, [](int i) { return i % 200; }), 24 * 200);
}

TEST(LoopGuard, SparesATableWhoseRowsDifferInOneCellAndAMatrixOfZeros) {
  EXPECT_EQ(StoppedAt(20000, [](int i) { return i % 12 == 0 ? 100 + i / 12 : i % 12; }), -1);
  EXPECT_EQ(StoppedAt(20 * 61, [](int i) { return i % 61 == 60 ? 9 : i % 61 % 3; }), -1);
}

}  // namespace
}  // namespace culet
