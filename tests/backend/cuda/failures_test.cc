// A GPU that is full, or whose driver fails.
#include <gmock/gmock.h>

#include "backend/cuda/context.h"
#include "backend/cuda/emulated.h"
#include "base/log.h"
#include "base/temporary_folder.h"
#include "checkpoint/drafter/drafter.h"

namespace culet {
namespace {

using Failures = OnEmulator;

// It has a picture, drafts and shared pages, and so makes every kind of call.
class Errand {
 public:
  Errand() : model_(ModelOf(SmallConfig())) {
    AddSyntheticMedia(*model_, {.config = {0, 0, 0, 0, 0, 0, 0}, .vision = kEmbedder}, Format::kF16,
                      /*seed=*/1);
    options.retention = Retention::kEverything;
    options.draft = {
        .drafter = std::make_shared<DrafterCheckpoint>(SyntheticDrafter(
            model_->config, {.hidden = 32, .ffn_width = 32, .heads = 4, .sliding = {true}},
            Format::kQ4_0, /*seed=*/2)),
        .width = 2,
        .adaptive = false};
    AppendPicture(request_, TinyPicture(1, 1));
    request_.prompt.push_back(3);
  }

  std::unique_ptr<Engine> Start() const {
    return std::make_unique<Engine>(model_, nullptr, options);
  }
  Reply Run(Engine& engine) const { return engine.Run(request_); }

  EngineOptions options = OnDevice();

 private:
  static ModelConfig SmallConfig() {
    ModelConfig config = TinyConfig(Shape::kKEqualsV);
    config.layers.resize(config.first_shared_layer = 1);
    config.bidirectional_images = true;
    return config;
  }

  const std::shared_ptr<Checkpoint> model_;
  Request request_ = Sampled({1, 2}, 4);
};

// Giving a resource back may fail unseen. Any other call's failure is an error that names it, or is
// made good, and the engine then works as if nothing had happened.
TEST_F(Failures, AnyOneCallMayFailWithoutACrashOrAWrongReply) {
  const Errand errand;
  const long before = Count("*");
  const Reply right = errand.Run(*errand.Start());
  const long calls = Count("*") - before;
  int errors = 0;
  for (long call = 1; call <= calls; ++call) {
    std::unique_ptr<Engine> engine;
    try {
      const Setting failing("CULET_EMULATOR_FAIL", fmt::format("*:{}", call));
      engine = errand.Start();
      ASSERT_EQ(Outcome(errand.Run(*engine)), Outcome(right)) << "call " << call;
    } catch (const Error& error) {
      ++errors;
      ASSERT_THAT(error.what(), testing::ContainsRegex("cuda(:0)?: cu[A-Z].* failed with .*; .*"));
    }
    if (engine != nullptr) {
      ASSERT_EQ(Outcome(errand.Run(*engine)), Outcome(right)) << "after call " << call;
    }
  }
  EXPECT_GT(errors, calls / 3);
}

TEST_F(Failures, ALostGpuFailsEveryRequestAndIsLetGoQuietly) {
  const Errand errand;
  auto engine = errand.Start();
  errand.Run(*engine);
  const Setting lost("CULET_EMULATOR_FAIL", "*:1+:719");
  for (int i = 0; i < 2; ++i) {
    EXPECT_MENTIONS(MessageOf([&] { errand.Run(*engine); }), "start Culet again");
  }
  engine.reset();
}

TEST_F(Failures, AGpuThatFillsUpAfterThePlanSaysHowMuchWasWantedAndWhatToDo) {
  const Errand errand;
  const long held = Count("device bytes");
  const Setting full("CULET_EMULATOR_FAIL", "cuMemAlloc_v2:3:2");
  const std::string message = MessageOf([&] { errand.Start(); });
  EXPECT_THAT(message, testing::ContainsRegex("cuMemAlloc of [0-9.]+ .iB failed with "
                                              "CUDA_ERROR_OUT_OF_MEMORY.*lower `gpu_memory`"));
  EXPECT_EQ(Count("device bytes"), held);
}

TEST_F(Failures, AnEngineKeepsToItsBudgetAndLeavesNothingBehind) {
  TestGpu();                                   // Starts the driver.
  const cuda::Context context{cuda::Card(0)};  // Or the driver would tidy up after the engine.
  const cuda::Context::Current current(context);
  Errand errand;
  errand.options.gpu_memory_bytes = size_t{12} << 20;
  const std::vector<long> before = {Count("device bytes"), Count("pinned bytes"), Count("handles")};
  {
    const Setting card("CULET_EMULATOR_MEMORY",
                       std::to_string(before[0] + errand.options.gpu_memory_bytes));
    const auto engine = errand.Start();
    EXPECT_GE(Count("device bytes") - before[0], BytesOn(engine->footprint().gpu.value()));
    errand.Run(*engine);
  }
  EXPECT_THAT(before,
              testing::ElementsAre(Count("device bytes"), Count("pinned bytes"), Count("handles")));
}

// Where the encoder runs depends on the GPU's free memory, and changes a picture's bits.
TEST(DiskCache, KeepsPicturesThatTheGpuEncodedApartFromThoseThatTheCpuDid) {
  const LogCapture quiet([](LogLevel, std::string_view) {});
  const TemporaryFolder folder("pictures");
  const auto model = TinySeeingModel();
  model->identity = "a file";
  Request request = Sampled({1}, 2);
  AppendPicture(request, TinyPicture(10, 1));
  for (const TokenId token : RandomTokens(140, 2)) request.prompt.push_back(token);
  EngineOptions options = OnDevice();
  options.logit_rows = 1;
  const size_t text_bytes = BytesOn(EstimateFootprint(*model, options).gpu.value());
  options.retention = Retention::kEverything;
  options.disk_cache_folder = folder.path();
  const auto cached_tokens = [&](size_t spare_mib) {
    options.gpu_memory_bytes = text_bytes + (spare_mib << 20);
    return Engine(model, nullptr, options).Run(request).cached_tokens;
  };
  EXPECT_EQ(cached_tokens(1), 0);
  EXPECT_GT(cached_tokens(1), kPagePositions);
  EXPECT_LE(cached_tokens(100), 1);
}

TEST_F(Failures, ASplitModelsLongBlockIsAdmittedOnItsScratchAndGivesItBack) {
  BackendPair pair(ModelOf(TinyConfig(Shape::kKEqualsV)), {3, 3});
  const long usual = Count("device bytes");
  const auto twin = pair.device().MakeTwin();
  twin->Reserve({1000, 1});
  EXPECT_GT(Count("device bytes"), usual);
  twin->Reserve({});
  EXPECT_EQ(Count("device bytes"), usual);
  pair.device().SetSpareBytes(1024);
  EXPECT_NO_THROW(pair.device().MakeTwin()->ScratchBytes({100, 1}));
  EXPECT_MENTIONS(MessageOf([&] { pair.device().MakeTwin()->ScratchBytes({1000, 1}); }),
                  "to spare");
}

// The largest launches of the published models, on the cards with the least shared memory.
TEST_F(Failures, CardsBeforeAndSinceHopperTakeThePublishedShapes) {
  ModelConfig config = TinyConfig(Shape::kKEqualsV);
  config.hidden = 5376;
  config.heads = 2;
  config.first_shared_layer = 2;
  config.layers = {{true, 256, 1, 32, 0, false, {1e4, 128}},
                   {false, 512, 1, 32, 1, true, {1e6, 64}}};
  const auto model = ModelOf(config, Format::kBf16);
  std::vector<std::vector<std::vector<float>>> logits;
  for (const char* architecture : {"86", "90"}) {
    const Setting card("CULET_EMULATOR_ARCH", architecture);
    BackendPair pair(model, {}, PairOptions(), device::OpenGpu(device::FindDevice("cuda"), 1));
    pair.Run({{0, 100, 10}});
    pair.ExpectAgreement();
    logits.push_back(pair.device_logits());
  }
  EXPECT_EQ(logits[0], logits[1]);
}

}  // namespace
}  // namespace culet
