#include "engine/generate/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "backend/logits.h"
#include "base/error.h"
#include "engine/generate/loop_guard.h"
#include "engine/given_logits.h"

namespace culet {
namespace {

constexpr int kDraws = 20000;

// Token i has probability (i + 1) / 10.
const std::vector<float> kLogits = {std::log(1.0F), std::log(2.0F), std::log(3.0F), std::log(4.0F)};

TokenId ChooseFrom(const std::vector<float>& logits, Sampler& sampler, int position) {
  GivenLogits given(logits);
  const LogitQuestion question = sampler.Question();
  return sampler.Choose(question, given.Ask(0, question), given.row(), position).id;
}

void ExpectShares(SamplingOptions options, const std::vector<double>& weights, float softcap = 0) {
  options.seed = 1;
  Sampler sampler(options, {.top_k = 0, .top_p = 1}, softcap, {});
  std::vector<int> counts(kLogits.size());
  for (int position = 0; position < kDraws; ++position) {
    ++counts[ChooseFrom(kLogits, sampler, position)];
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
      ASSERT_NE(ChooseFrom(kLogits, sampler, position), 3);
    }
  }
}

// The sampler's steps, done to every token in float64. Returns each token's probability.
std::vector<double> PlainShares(const std::vector<float>& logits, const SamplingOptions& options,
                                const std::vector<TokenId>& prompt,
                                const std::vector<TokenId>& output) {
  std::vector<std::pair<double, TokenId>> ranked;
  for (TokenId id = 0; id < std::ssize(logits); ++id) {
    double logit = 30 * std::tanh(logits[id] / 30.0);
    for (const TokenBias& bias : options.logit_bias) logit += bias.id == id ? bias.bias : 0;
    const auto count = static_cast<double>(std::ranges::count(output, id));
    if (count > 0 || std::ranges::count(prompt, id) > 0) {
      logit *= logit > 0 ? 1 / options.repetition_penalty : options.repetition_penalty;
    }
    logit -= count * options.frequency_penalty + (count > 0 ? options.presence_penalty : 0);
    ranked.emplace_back(std::exp(logit / *options.temperature), id);
  }
  std::ranges::sort(ranked, std::greater());
  if (*options.top_k > 0) ranked.resize(*options.top_k);
  double whole = 0;
  for (const auto& [weight, id] : ranked) whole += weight;
  std::vector<double> shares(logits.size());
  double total = 0;
  for (const auto& [weight, id] : ranked) {
    if (total >= *options.top_p * whole || weight < options.min_p * ranked[0].first) break;
    total += shares[id] = weight;
  }
  for (double& share : shares) share /= total;
  return shares;
}

// A seed and a position fix one uniform number, which a sampler of 1,024 equal tokens gives away.
// With it, each single draw can be checked.
TEST(Sampler, EveryDrawAgreesWithAPlainImplementation) {
  std::mt19937 random(7);
  const auto some_tokens = [&](size_t count) {
    std::vector<TokenId> tokens(count);
    for (TokenId& token : tokens) token = static_cast<TokenId>(random() % 200);
    return tokens;
  };
  for (int trial = 0; trial < 48; ++trial) {
    const SamplingOptions options = {.temperature = trial % 5 == 0 ? 0.5F : 2.0F,
                                     .top_k = trial % 3 == 0 ? 40 : 0,
                                     .top_p = trial % 2 == 0 ? 0.9F : 1.0F,
                                     .min_p = trial % 7 == 0 ? 0.02F : 0.0F,
                                     .seed = trial,
                                     .logit_bias = {{3, 6}, {4, -100}},
                                     .repetition_penalty = trial % 4 < 2 ? 1.5F : 1.0F,
                                     .frequency_penalty = 0.4F,
                                     .presence_penalty = -1.5F};
    std::vector<float> logits(1500);
    for (float& logit : logits) logit = std::normal_distribution<float>(0, 3)(random);
    const std::vector<TokenId> prompt = some_tokens(100);
    const std::vector<TokenId> output = some_tokens(100);
    const std::vector<double> shares = PlainShares(logits, options, prompt, output);
    Sampler sampler(options, {}, 30, {});
    sampler.penalties().AddPrompt(prompt);
    for (const TokenId token : output) sampler.penalties().AddOutput(token);
    Sampler even({.seed = trial}, {.top_k = 1024, .top_p = 1}, 0, {});
    for (int position = 0; position < 10; ++position) {
      const double uniform = (ChooseFrom(std::vector<float>(1024), even, position) + 0.5) / 1024;
      const double share = shares[ChooseFrom(logits, sampler, position)];
      double before = 0;
      for (const double other : shares) before += other > share ? other : 0;
      ASSERT_GT(share, 0) << trial;
      ASSERT_NEAR(uniform, before + share / 2, share / 2 + 0.5 / 1024 + 1e-5) << trial;
    }
  }
}

TEST(Sampler, WithoutTopKItAsksAgainOnlyForADrawBeyondTheFirstAnswer) {
  Sampler sampler({.top_k = 0, .top_p = 1, .seed = 3}, {}, 0, {});
  for (int position = 0; position < 100; ++position) {
    GivenLogits even(std::vector<float>(8192));
    const LogitQuestion question = sampler.Question();
    const TokenId id = sampler.Choose(question, even.Ask(0, question), even.row(), position).id;
    ASSERT_EQ(even.questions, id < 256 ? 1 : id < 256 + 4096 ? 2 : 3) << id;
  }
}

TEST(Sampler, ADrawDependsOnlyOnTheSeedAndThePosition) {
  const auto draw = [](Sampler& sampler, int position) {
    return ChooseFrom(std::vector<float>(60), sampler, position);
  };
  Sampler forwards({.seed = 9}, {}, 0, {});
  Sampler backwards({.seed = 9}, {}, 0, {});
  std::vector<TokenId> tokens(50);
  for (int position = 0; position < 50; ++position) tokens[position] = draw(forwards, position);
  for (int position = 50; position-- > 0;) ASSERT_EQ(draw(backwards, position), tokens[position]);
}

TEST(Logits, TheCapAndTheSumAreAsGoodAsTheStandardLibrarys) {
  std::vector<float> logits = {-1e30F, 1e30F, 0, 1e-4F};
  for (int i = 0; i < 5000; ++i) logits.push_back(0.0731F * static_cast<float>(i) - 200);
  std::vector<float> capped;
  Softcap(logits, 30, capped);
  double sum = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    const double exact = 30 * std::tanh(logits[i] / 30.0);
    ASSERT_NEAR(capped[i], exact, std::abs(exact) * 0x1.01p-24);
    ASSERT_EQ(capped[i], Softcap(logits[i], 30));
    sum += std::exp(capped[i] - 30.0);
  }
  EXPECT_NEAR(LogSumExp(capped), 30 + std::log(sum), 1e-12);
  EXPECT_EQ(LogSumExp(std::vector<float>{-1e30F, 5, kBannedLogit}), 5);
}

TEST(Logits, TheQuickTotalWeightIsNearTheExactOne) {
  std::vector<float> logits = {kBannedLogit, -1e30F, 0};
  for (int i = 0; i < 1000; ++i) logits.push_back(0.09F * static_cast<float>(i) - 50);
  for (const float cap : {0.0F, 30.0F}) {
    for (const float temperature : {0.5F, 1.0F, 100.0F}) {
      const float highest = Softcap(logits.back(), cap);
      double exact = 0;
      for (const float logit : std::span(logits).subspan(1)) {
        exact += std::exp((double{Softcap(logit, cap)} - highest) / temperature);
      }
      EXPECT_NEAR(TotalWeight(logits, cap, highest, temperature) / exact, 1, 2e-5);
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
