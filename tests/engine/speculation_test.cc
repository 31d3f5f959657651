// Speculation through the engine: it changes no bit of any reply.
#include <gmock/gmock.h>

#include <memory>
#include <optional>
#include <vector>

#include "base/error.h"
#include "checkpoint/drafter/drafter.h"
#include "engine/engine.h"
#include "engine/tiny_models.h"

namespace culet {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr int kPrompt = 4 * kWindow;
constexpr int kReply = 2 * kWindow;

// Every step drafts all that it may, so that what is tested does not depend on a clock.
EngineOptions Drafting(const Checkpoint& model, int width, int clusters = 0) {
  const DrafterGeometry geometry = {
      .hidden = 32, .ffn_width = 64, .heads = 2, .clusters = clusters, .active_clusters = 3};
  EngineOptions options = {.threads = 1};
  options.draft = {.drafter = std::make_shared<DrafterCheckpoint>(
                       SyntheticDrafter(model.config, geometry, Format::kBf16, 2)),
                   .width = width,
                   .adaptive = false};
  return options;
}

// Right about `truth` except at every `period`th position.
auto WrongEvery(int period, const Reply& truth) {
  return [period, truth](int position, TokenId /*guess*/) {
    const TokenId right = truth.tokens.at(position - truth.prompt_tokens);
    return position % period == 0 ? right ^ 1 : right;
  };
}

Reply Plain(const std::shared_ptr<Checkpoint>& model, const Request& request) {
  return Engine(model, nullptr, {.threads = 1}).Run(request);
}

std::vector<Reply> Together(Engine& engine, const std::vector<Request>& requests) {
  std::vector<Reply> replies(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    engine.Submit(requests[i], [&replies, i](Reply reply) { replies[i] = std::move(reply); });
  }
  while (engine.Step()) {
  }
  return replies;
}

class SpeculationByShape : public ::testing::TestWithParam<Shape> {};

TEST_P(SpeculationByShape, ChangesNoBitFarPastTheWindowHoweverOftenTheDrafterIsWrong) {
  const auto model = TinyModel(GetParam());
  for (const float temperature : {0.0F, 8.0F}) {
    Request request = Sampled(RandomTokens(kPrompt, 1), kReply);
    request.sampling.temperature = temperature;
    const Reply truth = Plain(model, request);
    for (const int period : {1, 3, 1000}) {
      EngineOptions options = Drafting(*model, period == 1 ? 2 : kMaxDraftWidth, /*clusters=*/8);
      options.draft.script = WrongEvery(period, truth);
      const Reply reply = Engine(model, nullptr, options).Run(request);
      EXPECT_EQ(Outcome(reply), Outcome(truth)) << period;
      EXPECT_GT(reply.drafted_tokens, kReply / 2);
      if (period == 1) {
        EXPECT_EQ(reply.accepted_tokens, 0);
      } else {
        EXPECT_GT(reply.accepted_tokens, kReply / 2);
        EXPECT_EQ(reply.accepted_tokens == reply.drafted_tokens, period == 1000);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, SpeculationByShape,
                         ::testing::Values(Shape::kPerLayerEmbeddings, Shape::kKEqualsV,
                                           Shape::kExperts));

TEST(Speculation, ARequestsWidthReplacesTheEngines) {
  const auto model = TinyModel();
  Request request = Sampled(RandomTokens(10, 1), 25);
  EngineOptions options = Drafting(*model, 3);
  options.draft.script = WrongEvery(1000, Plain(model, request));
  Engine engine(model, nullptr, options);
  // Of the 24 tokens after the first, each step chooses one itself.
  for (const auto& [width, drafted] :
       {std::pair<std::optional<int>, int>{{}, 18}, {0, 0}, {7, 21}}) {
    request.draft_width = width;
    EXPECT_EQ(engine.Run(request).drafted_tokens, drafted);
  }
  EXPECT_EQ(engine.draft_counters().accepted, 18 + 21);
}

TEST(Speculation, ASuppressedTokenIsRejectedThoughItIsDraftedAndHasTheTopLogit) {
  const auto model = TinyModel();
  Request request = Sampled(RandomTokens(10, 1), 20);
  request.sampling.temperature = 0;
  constexpr TokenId kBanned = 3;
  request.sampling.logit_bias = {{kBanned, 100}};
  EngineOptions options = Drafting(*model, 3);
  options.draft.script = [](int /*position*/, TokenId /*guess*/) { return kBanned; };
  ASSERT_GT(Engine(model, nullptr, options).Run(request).accepted_tokens, 10);
  model->generation.suppress_ids = {kBanned};
  const Reply reply = Engine(model, nullptr, options).Run(request);
  EXPECT_THAT(reply.tokens, ::testing::Not(::testing::Contains(kBanned)));
  EXPECT_EQ(Outcome(reply), Outcome(Plain(model, request)));
  EXPECT_EQ(reply.accepted_tokens, 0);
}

TEST(Speculation, ABatchGuessesInOnePassWhatEachWouldAlone) {
  const auto model = TinyModel(Shape::kKEqualsV);
  std::vector<Request> requests;
  requests.reserve(3);
  for (int i = 0; i < 3; ++i) requests.push_back(Sampled(RandomTokens(60 + 50 * i, i), 12));
  std::vector<std::pair<int, TokenId>> guesses;
  EngineOptions options = Drafting(*model, 3);
  options.draft.script = [&](int position, TokenId guess) {
    return guesses.emplace_back(position, guess).second;
  };
  Engine engine(model, nullptr, options);
  for (const Request& request : requests) engine.Run(request);
  const auto alone = std::exchange(guesses, {});
  const int64_t passes_alone = engine.draft_counters().drafter_passes;

  const std::vector<Reply> replies = Together(engine, requests);
  EXPECT_THAT(guesses, ::testing::UnorderedElementsAreArray(alone));
  EXPECT_LT(engine.draft_counters().drafter_passes - passes_alone, passes_alone / 2);
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(Outcome(replies[i]), Outcome(Plain(model, requests[i])));
  }
}

TEST(Speculation, StaysWithinTheChunkTheLogitRowsAndTheContext) {
  const auto model = TinyModel();
  const std::vector<Request> requests = {Sampled(RandomTokens(100, 1), 28),
                                         Sampled(RandomTokens(9, 2), 60)};
  for (const auto& [chunk, logit_rows] : {std::pair(1, 0), {5, 0}, {64, 3}}) {
    EngineOptions options = Drafting(*model, kMaxDraftWidth);
    options.chunk = chunk;
    options.logit_rows = logit_rows;
    options.context = 128;
    Engine engine(model, nullptr, options);
    const std::vector<Reply> replies = Together(engine, requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(Outcome(replies[i]), Outcome(Plain(model, requests[i]))) << chunk;
    }
    EXPECT_EQ(engine.draft_counters().drafted > 0, chunk > 1);
  }
}

// The budget holds one request, so each takes the pages that the last one's wrong drafts wrote.
TEST(Speculation, RunsOnRecycledPagesInABudgetThatCountsTheDrafter) {
  const auto model = TinyModel();
  EngineOptions options = Drafting(*model, 4, /*clusters=*/8);
  options.context = kPrompt + 40;
  options.chunk = 32;
  options.output_reserve = 1;
  options.retention = Retention::kEverything;
  const Footprint needs = EstimateFootprint(*model, options);
  EngineOptions plain = options;
  plain.draft = {};
  EXPECT_GT(needs.weight_bytes, EstimateFootprint(*model, plain).weight_bytes);
  options.memory_bytes =
      needs.weight_bytes + needs.scratch_bytes + needs.sliding_kv_bytes + needs.global_kv_bytes;

  std::vector<Request> requests;
  requests.reserve(4);
  for (int i = 0; i < 4; ++i) requests.push_back(Sampled(RandomTokens(kPrompt >> i, i), 40));
  Engine engine(model, nullptr, options);
  const std::vector<Reply> replies = Together(engine, requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(Outcome(replies[i]), Outcome(Plain(model, requests[i])));
    EXPECT_GT(replies[i].drafted_tokens, 0);
  }
}

TEST(Speculation, RejectedDraftsAreNotInTheCacheThatTheNextRequestResumes) {
  const auto model = TinyModel();
  EngineOptions options = Drafting(*model, 8);
  options.retention = Retention::kEverything;
  Engine engine(model, nullptr, options);
  Request request = Sampled(RandomTokens(100, 1), 50);
  const Reply first = engine.Run(request);
  ASSERT_GT(first.drafted_tokens, first.accepted_tokens);
  request.prompt.insert(request.prompt.end(), first.tokens.begin(), first.tokens.end());
  const Reply second = engine.Run(request);
  EXPECT_GT(second.cached_tokens, 130);
  EXPECT_EQ(Outcome(second), Outcome(Plain(model, request)));
}

TEST(Speculation, LookupDraftsACycleAndAdaptingChangesNothing) {
  const auto model = TinyModel();
  Request request = Sampled(RandomTokens(kPrompt, 1), kReply);
  request.sampling.logit_bias = {{3, 100}, {4, 90}};  // Mostly one token, and now and then another.
  const Reply truth = Plain(model, request);
  for (const bool adaptive : {false, true}) {
    EngineOptions options = {.threads = 1};
    options.draft = {.lookup = true, .adaptive = adaptive};
    const Reply reply = Engine(model, nullptr, options).Run(request);
    EXPECT_EQ(Outcome(reply), Outcome(truth));
    EXPECT_GT(reply.drafted_tokens, 0);
    if (adaptive) continue;
    EXPECT_GT(reply.accepted_tokens, kReply / 4);
    EXPECT_LT(reply.accepted_tokens, reply.drafted_tokens);
  }
}

TEST(Speculation, RefusesAnotherModelsDrafterAndAWidthOutOfRange) {
  const auto model = TinyModel();
  EXPECT_THAT([&] { Engine(model, nullptr, Drafting(*TinyModel(Shape::kExperts), 3)); },
              ThrowsMessage<Error>(HasSubstr("for another model")));
  EXPECT_THAT([&] { Engine(model, nullptr, Drafting(*model, kMaxDraftWidth + 1)); },
              ThrowsMessage<Error>(HasSubstr("`draft_width` must be 0 to 16")));
}

}  // namespace
}  // namespace culet
