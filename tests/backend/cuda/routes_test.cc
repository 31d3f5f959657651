// Promise 1 on the GPU, through the engine; and a round of drafts that never leaves it.
#include <gtest/gtest.h>

#include <set>

#include "backend/cuda/emulated.h"
#include "base/log.h"
#include "checkpoint/drafter/drafter.h"
#include "engine/draft/drafter.h"

namespace culet {
namespace {

std::vector<Reply> RunTogether(Engine& engine, const std::vector<Request>& requests) {
  std::vector<Reply> replies(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    engine.Submit(requests[i], [&replies, i](Reply reply) { replies[i] = std::move(reply); });
  }
  while (engine.Step()) {
  }
  return replies;
}

std::shared_ptr<DrafterCheckpoint> DrafterFor(const ModelConfig& config, int clusters = 0,
                                              Format format = Format::kQ4_0) {
  return std::make_shared<DrafterCheckpoint>(SyntheticDrafter(config,
                                                              {.hidden = 64,
                                                               .ffn_width = 96,
                                                               .heads = 4,
                                                               .clusters = clusters,
                                                               .active_clusters = clusters / 4},
                                                              format, /*seed=*/2));
}

class EveryRoute : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Bits, EveryRoute, testing::Values("per_layer", "unified", "experts"),
                         [](const auto& named) { return named.param; });

// The routers have no margins here, so one changed bit would choose other experts.
TEST_P(EveryRoute, GivesTheSameReply) {
  const LogCapture quiet([](LogLevel, std::string_view) {});
  ModelConfig config = NamedConfig(GetParam());
  config.bidirectional_images = GetParam() != "per_layer";
  const auto model =
      std::make_shared<Checkpoint>(SyntheticCheckpoint(config, Format::kQ4_0, Format::kQ8_0, 1));
  AddSyntheticMedia(*model, {.config = {0, 0, 0, 0, 0, 0, 0}, .vision = kEmbedder}, Format::kF16,
                    1);
  Request request = Sampled(RandomTokens(70, 1), 14);
  AppendPicture(request, TinyPicture(20, 1));
  for (const TokenId token : RandomTokens(32, 2)) request.prompt.push_back(token);
  request.sampling.frequency_penalty = 0.5F;
  EngineOptions options = OnDevice();
  options.chunk = 128;
  const Reply plain = Engine(model, nullptr, options).Run(request);
  const auto expect_same = [&](const Reply& reply, const char* route) {
    EXPECT_EQ(Outcome(reply), Outcome(plain)) << route << ' ' << reply.error;
  };

  for (const int chunk : {5, 40}) {
    options.chunk = chunk;
    expect_same(Engine(model, nullptr, options).Run(request), "another chunk");
  }
  for (const char* variable : {"CULET_SPLIT_ATTENTION", "CULET_GPU_OVERLAP"}) {
    const Setting off(variable, "0");
    expect_same(Engine(model, nullptr, options).Run(request), variable);
  }

  options.retention = Retention::kEverything;
  options.draft = {.drafter = DrafterFor(model->config),
                   .width = 4,
                   .adaptive = false,
                   .script = [&](int position, TokenId guess) {
                     const size_t index = position - request.prompt.size();
                     return index < plain.tokens.size() && index != 7 ? plain.tokens[index] : guess;
                   }};
  Engine engine(model, nullptr, options);
  const Reply in_company =
      RunTogether(engine, {Sampled({1, 2}, 12), request, Sampled(RandomTokens(50, 3), 5)})[1];
  expect_same(in_company, "in a batch, with drafts");
  EXPECT_GT(in_company.accepted_tokens, 0);
  const Reply cached = engine.Run(request);
  expect_same(cached, "from the cache");
  EXPECT_GT(cached.cached_tokens, kPagePositions);
}

// The published patterns of layers, narrow. How buffers share memory depends on the whole list.
TEST(Depth, EveryVariantsLayersAgreeAtBothPrecisions) {
  for (const char* variant : {"E2B", "E4B", "12B", "26B-A4B", "31B"}) {
    ModelConfig config = VariantConfig(variant);
    config.vocab_size = config.per_layer_vocab_size = kVocabulary;
    config.hidden = 64;
    config.window = kWindow;
    config.per_layer_width = std::min(config.per_layer_width, 32);
    config.experts = std::min(config.experts, 16);
    config.expert_width = std::min(config.expert_width, 32);
    for (LayerConfig& layer : config.layers) {
      layer.head_dim /= 32;
      layer.rope.rotated_pairs /= 32;
      layer.ffn_width = 32;
    }
    BackendOptions options = PairOptions();
    const auto model = ModelOf(config);
    // With a residual that shrinks, so many random layers would magnify the last bit 10,000 times.
    for (size_t layer = 0; layer < config.layers.size(); ++layer) {
      Editable(*model, fmt::format("layers.{}.layer_scalar", layer)).front() = 1;
    }
    for (const Precision precision : {Precision::kExact, Precision::kFast}) {
      options.precision = precision;
      BackendPair pair(model, {}, options);
      pair.Run({{0, 5, 2}});
      pair.Run({{0, 1, 1}, {1, 1, 1}});
      EXPECT_LE(pair.mean_kl(), precision == Precision::kExact ? 1e-8 : kMeanKlBound) << variant;
    }
  }
}

TEST(Tables, OnTheHostOrOnTheGpuTheyGiveTheSameBits) {
  const auto model = std::make_shared<Checkpoint>(SyntheticCheckpoint(
      TinyConfig(Shape::kPerLayerEmbeddings), Format::kQ4_0, Format::kQ5_1, /*seed=*/1));
  BackendPair on_gpu(model, {});
  BackendPair on_host(model, {.host_tables = true});
  for (BackendPair* pair : {&on_gpu, &on_host}) pair->Run({{0, 20, 3}, {1, 2, 1}});
  EXPECT_EQ(on_gpu.device_logits(), on_host.device_logits());
  const size_t table = model->Get("embed_tokens_per_layer").TotalBytes();
  EXPECT_GE(on_gpu.device().Footprint().weight_bytes,
            on_host.device().Footprint().weight_bytes + table);
}

TEST(Tables, LeaveTheGpuBeforeAnyLayerDoes) {
  ModelConfig config = TinyConfig(Shape::kPerLayerEmbeddings);
  config.vocab_size = config.per_layer_vocab_size = 8192;
  const auto model = ModelOf(config);
  EngineOptions options = OnDevice();
  options.logit_rows = 1;
  const DeviceFootprint roomy = EstimateFootprint(*model, options).gpu.value();
  EXPECT_TRUE(roomy.holds_tables);
  options.gpu_memory_bytes = BytesOn(roomy);
  const DeviceFootprint tight = EstimateFootprint(*model, options).gpu.value();
  EXPECT_FALSE(tight.holds_tables);
  EXPECT_EQ(tight.host_layers, 0);
}

// The CPU's drafter feeds each pass from the host.
TEST(Drafts, ARoundOnTheGpuGuessesWhatTheCpuDoesPassByPass) {
  constexpr int kPasses = 6;
  const auto model = ModelOf(TinyConfig(Shape::kPerLayerEmbeddings), Format::kF32);
  BackendOptions options = PairOptions();
  options.precision = Precision::kExact;
  for (const int clusters : {0, 12}) {
    BackendPair pair(model, {}, options);
    pair.Run({{0, kWindow + 5, 0}, {1, 9, 0}});
    const auto checkpoint = DrafterFor(model->config, clusters, Format::kF32);
    Drafter on_gpu(*checkpoint, *model, pair.device(), options);
    Drafter on_cpu(*checkpoint, *model, pair.cpu(), options);
    ASSERT_TRUE(on_gpu.guesses_rounds());
    on_gpu.Load();
    on_cpu.Load();
    std::vector<float> hidden(size_t{2} * model->config.hidden);
    for (size_t i = 0; i < hidden.size(); ++i) hidden[i] = std::sin(static_cast<float>(i * i));
    std::vector<DraftChain> chains;
    for (const int i : {0, 1}) {
      chains.push_back({7 + i, std::span(hidden).subspan(i * hidden.size() / 2, hidden.size() / 2),
                        pair.length(i), pair.pages(i)});
    }
    const std::span<const TokenId> guesses = on_gpu.GuessRound(chains, kPasses);
    for (int pass = 0; pass < kPasses; ++pass) {
      on_cpu.Advance(chains);
      for (const int i : {0, 1}) EXPECT_EQ(guesses[i * kPasses + pass], chains[i].token) << pass;
    }
    EXPECT_GT(std::set(guesses.begin(), guesses.end()).size(), 3) << "too few to tell anything";
  }
}

TEST(Tables, GiveWayToALongerContext) {
  ModelConfig config = TinyConfig(Shape::kPerLayerEmbeddings);
  config.vocab_size = config.per_layer_vocab_size = 8192;
  config.max_positions = 1 << 16;
  const auto model = ModelOf(config);
  EngineOptions options = OnDevice();
  options.context = 0;
  options.logit_rows = 1;
  int longest = 0;
  bool has_held_them = false;
  for (size_t mib = 8; mib <= 24; ++mib) {
    options.gpu_memory_bytes = mib << 20;
    const Footprint footprint = EstimateFootprint(*model, options);
    EXPECT_GE(footprint.context_in_budget, longest) << mib;
    longest = footprint.context_in_budget;
    has_held_them |= footprint.gpu->holds_tables;
  }
  EXPECT_TRUE(has_held_them);
}

using Traffic = OnEmulator;

TEST_F(Traffic, ADecodeStepIsOneGraphLaunchAtEveryPosition) {
  for (const Shape shape : {Shape::kPerLayerEmbeddings, Shape::kExperts}) {
    Engine engine(ModelOf(TinyConfig(shape)), nullptr, OnDevice());
    Request request = Sampled(RandomTokens(50, 1), 100);  // Into new pages, and past the window.
    request.sampling.top_k = 64;
    request.sampling.repetition_penalty = 1.1F;
    engine.Submit(request, [](const Reply&) {});
    for (int i = 0; i < 4; ++i) engine.Step();
    const std::vector<std::pair<const char*, int>> calls_of_a_step = {
        {"cuGraphLaunch", 1},  {"cuLaunchKernelEx", 0},     {"cuStreamBeginCapture_v2", 0},
        {"cuMemAlloc_v2", 0},  {"cuMemcpyHtoDAsync_v2", 1}, {"cuStreamSynchronize", 1},
        {"cuMemHostAlloc", 0}, {"cuMemcpyDtoHAsync_v2", 1}};
    std::vector<long> before;
    before.reserve(calls_of_a_step.size());
    for (const auto& [call, each] : calls_of_a_step) before.push_back(Count(call));
    constexpr int kSteps = 90;
    for (int i = 0; i < kSteps; ++i) engine.Step();
    for (size_t i = 0; i < before.size(); ++i) {
      const auto [call, each] = calls_of_a_step[i];
      EXPECT_EQ(Count(call) - before[i], each * kSteps) << call;
    }
  }
}

TEST_F(Traffic, ARoundOfDraftsWaitsOnceHoweverLongItIs) {
  const auto model = ModelOf(TinyConfig(Shape::kKEqualsV));
  EngineOptions options = OnDevice();
  options.draft = {.drafter = DrafterFor(model->config, 12), .width = 8, .adaptive = false};
  Engine engine(model, nullptr, options);
  Request request = Sampled({1, 2, 3}, 200);
  request.sampling = {.temperature = 0};
  engine.Submit(request, [](const Reply&) {});
  for (int i = 0; i < 3; ++i) engine.Step();
  const long waits = Count("cuStreamSynchronize");
  const int64_t drafted = engine.draft_counters().drafted;
  engine.Step();
  EXPECT_EQ(engine.draft_counters().drafted - drafted, 8);
  EXPECT_EQ(Count("cuStreamSynchronize") - waits, 2) << "for the round, and for the step";
}

}  // namespace
}  // namespace culet
