#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <stdexcept>

#include "base/error.h"
#include "engine/tiny_models.h"

namespace culet {
namespace {

using testing::AllOf;
using testing::HasSubstr;

template <typename... Parts>
auto FailsSaying(Parts... parts) {
  return testing::ThrowsMessage<Error>(AllOf(HasSubstr(parts)...));
}

TEST(Limits, TheContextIsExactAndItsErrorGivesBothCounts) {
  Engine engine(TinyModel(), nullptr, {.context = 100});
  EXPECT_EQ(engine.Run(Sampled(RandomTokens(90, 1), 10)).tokens.size(), 10);
  EXPECT_THAT([&] { engine.Run(Sampled(RandomTokens(90, 1), 11)); }, FailsSaying("101", "100"));
  Request open_ended = Sampled(RandomTokens(95, 1), 0);
  open_ended.max_tokens.reset();
  const Reply reply = engine.Run(open_ended);
  EXPECT_EQ(reply.tokens.size(), 5);
  EXPECT_EQ(reply.finish_reason, FinishReason::kLength);
}

TEST(Limits, TheModelsFullContextWorks) {
  Engine engine(TinyModel(), nullptr, {});
  EXPECT_EQ(engine.Run(Sampled(RandomTokens(4094, 1), 2)).tokens.size(), 2);
  EXPECT_THAT([&] { engine.Run(Sampled(RandomTokens(4097, 1), 0)); }, FailsSaying("4097", "4096"));
}

TEST(Limits, TheMemoryBudgetSaysHowMuchWouldFit) {
  EngineOptions options = WithRoomFor(640);
  Engine engine(TinyModel(), nullptr, options);
  EXPECT_EQ(engine.Run(Sampled(RandomTokens(630, 1), 10)).tokens.size(), 10);
  EXPECT_THAT([&] { engine.Run(Sampled(RandomTokens(700, 1), 1)); }, FailsSaying("701", "640"));
  options.context = 4096;
  EXPECT_THAT([&] { Engine(TinyModel(), nullptr, options); }, FailsSaying("4096", "holds 640"));
  options.memory_bytes = 1024;
  EXPECT_THAT([&] { Engine(TinyModel(), nullptr, options); }, FailsSaying("weights", "1 KiB"));
}

TEST(Limits, TokenIdsAreCheckedAgainstTheEmbedding) {
  Engine engine(TinyModel(), nullptr, {});
  EXPECT_THAT([&] { engine.Run(Sampled({1, kVocabulary}, 1)); },
              FailsSaying("id 96", "position 1"));
  EXPECT_THAT([&] { engine.Run(Sampled({-1}, 1)); }, FailsSaying("id -1", "0 to 95"));
  EXPECT_THAT([&] { engine.Run(Sampled({}, 1)); }, FailsSaying("prompt", "empty"));
}

TEST(Footprint, OnlyGlobalLayersGrowAndSharedLayersOwnNothing) {
  const Checkpoint e2b_like = [] {
    ModelConfig config = VariantConfig("E2B");
    config.vocab_size = config.per_layer_vocab_size = 32;
    config.hidden = 32;
    for (LayerConfig& layer : config.layers) layer.ffn_width = 32;
    return SyntheticCheckpoint(config, Format::kQ4_0, Format::kQ4_0, 1);
  }();
  const Footprint small = EstimateFootprint(e2b_like, {.context = 8192});
  const Footprint large = EstimateFootprint(e2b_like, {.context = 65536});
  EXPECT_EQ(small.sliding_kv_bytes, large.sliding_kv_bytes);
  EXPECT_EQ(small.scratch_bytes, large.scratch_bytes);
  // Three layers own a global key and value of 512 int16, each with a float scale.
  EXPECT_EQ(large.global_kv_bytes, size_t{65536} * 3 * 2 * (512 * 2 + 4));
}

TEST(EightBitKv, NearlyHalvesTheCacheAndIsTheSameByEveryRoute) {
  const Request request = Sampled(RandomTokens(3 * kWindow + 7, 1), 5);
  Engine whole(TinyModel(), nullptr, {.kv_bits = 8});
  Engine one_by_one(TinyModel(), nullptr, {.chunk = 1, .kv_bits = 8});
  Engine wide(TinyModel(), nullptr, {});
  EXPECT_EQ(Outcome(whole.Run(request)), Outcome(one_by_one.Run(request)));
  EXPECT_NE(Outcome(whole.Run(request)), Outcome(wide.Run(request)));
  EXPECT_LT(whole.footprint().global_kv_bytes, 0.55 * wide.footprint().global_kv_bytes);
  EXPECT_THAT([] { Engine(TinyModel(), nullptr, {.precision = Precision::kExact, .kv_bits = 8}); },
              FailsSaying("exact", "`kv_bits`"));
}

TEST(Failures, APoisonedRequestFailsAloneAndLeavesNothingBehind) {
  for (const Precision precision : {Precision::kFast, Precision::kExact}) {
    const auto model = TinyModel();
    const Tensor& table = model->Get("embed_tokens_per_layer");
    const auto* poisoned_row = reinterpret_cast<const float*>(table.Rows(kVocabulary - 1, 1).data);
    *const_cast<float*>(poisoned_row) = NAN;
    Engine engine(model, nullptr, {.precision = precision, .retention = Retention::kEverything});
    const Request healthy = Sampled(RandomTokens(70, 1), 10);
    const auto expected = Outcome(engine.Run(healthy));

    Request poisoned = Sampled(RandomTokens(200, 2), 10);
    poisoned.prompt[3] = kVocabulary - 1;
    Reply failure;
    engine.Submit(poisoned, [&](Reply reply) { failure = std::move(reply); });
    EXPECT_EQ(Outcome(engine.Run(healthy)), expected);
    EXPECT_EQ(failure.finish_reason, FinishReason::kError);
    EXPECT_THAT(failure.error, HasSubstr("not finite"));
    EXPECT_TRUE(failure.tokens.empty());

    EXPECT_EQ(Outcome(engine.Run(healthy)), expected);  // On the recycled pages.
    EXPECT_EQ(engine.statistics().counters.failed_requests, 1);
    poisoned.prompt.resize(3);
    EXPECT_EQ(engine.Run(poisoned).cached_tokens, 0);
  }
}

TEST(Failures, ACallbackThatThrowsEndsOnlyItsRequest) {
  Engine engine(TinyModel(), nullptr, {});
  Request throwing = Sampled({1, 2}, 5);
  throwing.on_delta = [](const Delta&) { throw std::runtime_error("the pipe closed"); };
  Reply failure;
  engine.Submit(throwing, [&](Reply reply) { failure = std::move(reply); });
  EXPECT_EQ(engine.Run(Sampled({1, 2}, 5)).tokens.size(), 5);
  EXPECT_EQ(failure.error, "the pipe closed");
}

TEST(Cancelling, StopsWithinAStepAndKeepsTheWork) {
  Engine engine(TinyModel(), nullptr, {.chunk = 64, .retention = Retention::kEverything});
  Request request = Sampled(RandomTokens(300, 1), 4);
  const auto expected = Outcome(Engine(TinyModel(), nullptr, {}).Run(request));
  int computed = 0;
  request.on_prompt_progress = [&](int done, int) { computed = done; };
  request.is_cancelled = [&] { return computed >= 128; };
  EXPECT_EQ(engine.Run(request).finish_reason, FinishReason::kCancelled);
  request.is_cancelled = nullptr;
  const Reply resumed = engine.Run(request);
  EXPECT_EQ(resumed.cached_tokens, 128);
  EXPECT_EQ(Outcome(resumed), expected);
}

TEST(Scheduling, ALongPromptDoesNotStallARunningStream) {
  Engine engine(TinyModel(), nullptr, {.chunk = 16});
  int streamed = 0;
  Request stream = Sampled({1, 2}, 100);
  stream.on_delta = [&](const Delta&) { ++streamed; };
  engine.Submit(stream, [](const Reply&) {});
  engine.Submit(Sampled(RandomTokens(500, 1), 1), [](const Reply&) {});
  for (int step = 0; step < 10; ++step) engine.Step();
  EXPECT_EQ(streamed, 10);
}

TEST(Stopping, AStopIdEndsTheReplyUnlessIgnoredAndSuppressedIdsNeverAppear) {
  const auto model = TinyModel();
  Request request = Sampled({1, 2, 3}, 30);
  const std::vector<TokenId> free_run = Engine(model, nullptr, {}).Run(request).tokens;
  model->generation.stop_ids = {free_run[0]};
  Engine engine(model, nullptr, {});
  EXPECT_EQ(engine.Run(request).tokens, free_run);
  request.ignore_eos = false;
  EXPECT_EQ(engine.Run(request).finish_reason, FinishReason::kStop);
  EXPECT_EQ(engine.Run(request).tokens, std::vector{free_run[0]});

  model->generation.suppress_ids = free_run;
  EXPECT_THAT(engine.Run(request).tokens,
              testing::Each(testing::Not(testing::AnyOfArray(free_run))));
}

TEST(Stopping, TheLoopGuardHasItsOwnReason) {
  const auto model = TinyModel();
  for (TokenId id = 1; id < kVocabulary; ++id) model->generation.suppress_ids.push_back(id);
  EXPECT_EQ(Engine(model, nullptr, {.threads = 1}).Run({.prompt = {1}}).finish_reason,
            FinishReason::kLoop);
}

TEST(Counters, OneSplitDispatchForEachLayerOfEachDecodeStep) {
  Engine engine(TinyModel(), nullptr, {});
  engine.Run(Sampled(RandomTokens(200, 1), 301));
  EXPECT_EQ(engine.attention_counters().split_dispatches, kLayers * 300);
  EXPECT_EQ(engine.attention_counters().split_fallbacks, 0);
}

}  // namespace
}  // namespace culet
