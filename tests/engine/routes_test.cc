// A sequence's logits are the same bits by every route.
#include <gtest/gtest.h>

#include "engine/request/logprobs.h"
#include "engine/tiny_models.h"

namespace culet {
namespace {

using Logits = std::vector<std::vector<float>>;

Logits Score(Engine& engine, const std::vector<TokenId>& tokens) {
  Logits all;
  engine.Run({.prompt = tokens, .max_tokens = 0, .on_prompt_logits = [&](int position, auto row) {
                EXPECT_EQ(position, std::ssize(all));
                all.emplace_back(row.begin(), row.end());
              }});
  return all;
}

class Routes : public testing::TestWithParam<std::tuple<Shape, Precision>> {
 protected:
  Engine MakeEngine(int chunk, int threads = 2) {
    return {model_, nullptr, {.threads = threads, .chunk = chunk, .precision = get<1>(GetParam())}};
  }

  Engine MakeCachingEngine(Retention retention) {
    return {
        model_, nullptr, {.threads = 1, .precision = get<1>(GetParam()), .retention = retention}};
  }

  std::shared_ptr<Checkpoint> model_ = TinyModel(get<0>(GetParam()));
};

INSTANTIATE_TEST_SUITE_P(EachShape, Routes,
                         testing::Combine(testing::Values(Shape::kPerLayerEmbeddings,
                                                          Shape::kKEqualsV, Shape::kExperts),
                                          testing::Values(Precision::kFast, Precision::kExact)));

TEST_P(Routes, AnyChunkSizeOrThreadCount) {
  Engine one_by_one = MakeEngine(1, 1);
  for (const int length : {kWindow - 1, kWindow, kWindow + 1, 3 * kWindow + 7}) {
    const Request request = Sampled(RandomTokens(length, length), 3);
    const Logits logits = Score(one_by_one, request.prompt);
    const auto outcome = Outcome(one_by_one.Run(request));
    for (const auto& [chunk, threads] : {std::pair{64, 2}, {kWindow, 3}, {2 * kWindow, 64}}) {
      Engine engine = MakeEngine(chunk, threads);
      EXPECT_EQ(Score(engine, request.prompt), logits) << length << " by " << chunk;
      EXPECT_EQ(Outcome(engine.Run(request)), outcome) << length << " by " << chunk;
    }
  }
}

TEST_P(Routes, DecodingEqualsScoringTheSameTokens) {
  Engine engine = MakeEngine(100);
  std::vector<TokenId> tokens = RandomTokens(500, 1);
  const Reply reply = engine.Run(Sampled(tokens, 40));
  tokens.insert(tokens.end(), reply.tokens.begin(), reply.tokens.end());
  const Logits logits = Score(engine, tokens);
  for (int i = 0; i < 40; ++i) {
    const std::vector<float>& row = logits[499 + i];
    ASSERT_EQ(reply.logprobs[i], static_cast<float>(row[reply.tokens[i]] - LogSumExp(row))) << i;
  }
}

TEST_P(Routes, AloneOrInABatch) {
  Engine engine = MakeEngine(50);
  std::vector<Request> requests;
  std::vector<Reply> together(5);
  for (int i = 0; i < 5; ++i) {
    requests.push_back(Sampled(RandomTokens(1 + 70 * i, i), 30 - 3 * i));
    engine.Submit(requests[i], [&together, i](Reply reply) { together[i] = std::move(reply); });
  }
  while (engine.Step()) {
  }
  for (int i = 0; i < 5; ++i) EXPECT_EQ(Outcome(together[i]), Outcome(engine.Run(requests[i])));
}

TEST_P(Routes, ColdOrFromAConversationWhoseLastReplyWasRewritten) {
  Engine engine = MakeEngine(64);
  Engine chat = MakeCachingEngine(Retention::kLatestTurn);
  std::vector<TokenId> prompt = RandomTokens(150, 1);
  int expected_cached = 0;
  for (int turn = 0; turn < 3; ++turn) {
    const Request request = Sampled(prompt, 2 * kWindow);
    const Reply cold = engine.Run(request);
    const Reply warm = chat.Run(request);
    EXPECT_EQ(Outcome(warm), Outcome(cold));
    EXPECT_EQ(warm.cached_tokens, expected_cached);

    // As a chat does when it drops the empty thought that opened the model's turn.
    expected_cached = static_cast<int>(prompt.size()) - 4;
    prompt.resize(expected_cached);
    prompt.push_back(kVocabulary - 1);
    prompt.insert(prompt.end(), warm.tokens.begin(), warm.tokens.end());
  }
}

TEST_P(Routes, ColdOrAfterALongChatThatSharesOnlyItsStart) {
  Engine engine = MakeCachingEngine(Retention::kEverything);
  engine.Run(Sampled(RandomTokens(5 * kWindow, 1), 2));
  Request second = Sampled(RandomTokens(200, 1), 5);
  second.prompt.push_back(kVocabulary - 1);
  const Reply warm = engine.Run(second);
  EXPECT_EQ(warm.cached_tokens, 200);
  EXPECT_EQ(Outcome(warm), Outcome(MakeEngine(64).Run(second)));
}

}  // namespace
}  // namespace culet
