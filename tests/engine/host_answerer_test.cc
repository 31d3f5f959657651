#include "backend/host_answerer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "backend/logits.h"
#include "base/token_bits.h"

namespace culet {
namespace {

// Every choice in its order, as logit_question.h words it.
std::vector<RankedToken> RankAllChoices(const std::vector<float>& logits,
                                        const LogitQuestion& question) {
  std::vector<RankedToken> ranked;
  for (TokenId id = 0; id < std::ssize(logits); ++id) {
    if (!question.allowed.empty() && !HasToken(question.allowed, id)) continue;
    if (std::ranges::count(question.banned, id) > 0) continue;
    const float capped = Softcap(logits[id], question.softcap);
    float x = capped;
    for (const LogitChange& change : question.changes) {
      if (change.id != id) continue;
      x += change.bias;
      x = (x > 0 ? x / change.repetition : x * change.repetition) - change.penalty;
    }
    ranked.push_back({id, x, capped});
  }
  std::ranges::sort(ranked, {}, [&](const RankedToken& token) {
    return std::pair(question.changes.empty() ? -logits[token.id] : -token.logit, token.id);
  });
  return ranked;
}

// The logits are coarse, so that many are equal, and in some trials so large that the cap makes
// more of them so.
TEST(HostAnswerer, AgreesWithRankingEveryToken) {
  std::mt19937 random(3);
  const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
  HostAnswerer answerer;
  for (int trial = 0; trial < 400; ++trial) {
    SCOPED_TRACE(trial);
    std::vector<float> logits(1 + below(700));
    const float scale = below(3) == 0 ? 20 : 0.25F;
    for (float& logit : logits) logit = scale * static_cast<float>(below(80) - 40);
    std::vector<uint32_t> allowed(below(2) * TokenWords(logits.size()));
    for (uint32_t& word : allowed) word = below(3) == 0 ? 0 : random();
    const std::vector<TokenId> banned = {-1, below(800), below(800), below(logits.size())};
    std::vector<LogitChange> changes;
    for (TokenId id = below(2) == 0 ? -1 : 800; id < 800; id += 1 + below(40)) {
      changes.push_back({id, static_cast<float>(below(5) - 2), below(2) == 0 ? 1.0F : 2.0F,
                         static_cast<float>(below(2))});
    }
    const LogitQuestion question = {.softcap = below(4) == 0 ? 0.0F : 30.0F,
                                    .allowed = allowed,
                                    .banned = banned,
                                    .changes = changes,
                                    .best = 1 + below(below(2) == 0 ? 8 : 800),
                                    .temperature = 2};
    const std::vector<RankedToken> ranked = RankAllChoices(logits, question);
    const LogitAnswer& answer = answerer.Answer(logits, question);
    ASSERT_EQ(answer.best.size(), std::min<size_t>(ranked.size(), question.best));
    double rest = 0;
    for (size_t i = 0; i < ranked.size(); ++i) {
      if (i >= answer.best.size()) {
        rest += std::exp((ranked[i].logit - ranked[0].logit) / 2.0);
        continue;
      }
      ASSERT_EQ(answer.best[i].id, ranked[i].id) << i;
      ASSERT_EQ(answer.best[i].logit, ranked[i].logit);
      ASSERT_EQ(answer.best[i].model_logit, ranked[i].model_logit);
    }
    ASSERT_NEAR(answer.rest, rest, 2e-5 * rest + 1e-30);
  }
}

TEST(HostAnswerer, ScoresAreTheModelsOwn) {
  const std::vector<float> logits = {1, 3, 2};
  const std::vector<TokenId> banned = {1};
  const std::vector<LogitChange> changes = {{.id = 0, .bias = 9}};
  HostAnswerer answerer;
  const LogitAnswer& answer = answerer.Answer(
      logits,
      {.banned = banned, .changes = changes, .best = 1, .scores = true, .top = 1, .scored = 0});
  EXPECT_EQ(answer.best.at(0).logit, 10);
  EXPECT_EQ(answer.scored, 1);
  ASSERT_EQ(answer.top.size(), 1);
  EXPECT_EQ(answer.top[0].id, 1);
  EXPECT_NEAR(answer.log_total, std::log(std::exp(1) + std::exp(2) + std::exp(3)), 1e-12);
}

}  // namespace
}  // namespace culet
