// The engine on a device: requests, memory, and the choice of one.
#include <gtest/gtest.h>

#include <cstdlib>

#include "backend/device/memory_plan.h"
#include "backend/device/support.h"
#include "base/error.h"
#include "base/log.h"
#include "checkpoint/drafter/drafter.h"
#include "engine/request/refusal.h"

namespace culet {
namespace {

// The mean distance of a reply's log-probabilities from those that `exact` gives its tokens.
double DistanceFromExact(const std::shared_ptr<Checkpoint>& model, Request request,
                         const Reply& reply) {
  EXPECT_EQ(std::ssize(reply.tokens), request.max_tokens) << reply.error;
  const int first = static_cast<int>(request.prompt.size()) - 1;
  request.prompt.insert(request.prompt.end(), reply.tokens.begin(), reply.tokens.end() - 1);
  request.max_tokens = 0;
  double total = 0;
  request.on_prompt_logits = [&](int position, std::span<const float> logits) {
    if (position < first) return;
    const int i = position - first;
    total += std::abs(logits[reply.tokens[i]] - LogSumExp(logits) - reply.logprobs[i]);
  };
  Engine(model, nullptr, {.threads = 1, .precision = Precision::kExact, .device = "cpu"})
      .Run(std::move(request));
  return total / static_cast<double>(reply.tokens.size());
}

// Log-probabilities that are this far apart make a KL divergence of about a third of the bound.
constexpr double kLogprobBound = 0.1;

class WholeOrSplit : public testing::TestWithParam<int> {};

INSTANTIATE_TEST_SUITE_P(Requests, WholeOrSplit, testing::Values(kLayers, 2),
                         testing::PrintToStringParamName());

TEST_P(WholeOrSplit, PicturesDraftsAndSharedPrefixesRunInOneBatch) {
  const LogCapture quiet([](LogLevel, std::string_view) {});
  const auto model = TinySeeingModel();
  EngineOptions options = OnDevice();
  options.gpu_layers = GetParam();
  options.retention = Retention::kEverything;
  options.draft = {
      .drafter = std::make_shared<DrafterCheckpoint>(SyntheticDrafter(
          model->config, {.hidden = 64, .ffn_width = 96, .heads = 4}, Format::kQ4_0, 2)),
      .width = 3,
      .adaptive = false};
  Engine engine(model, nullptr, options);

  std::vector<Request> requests = {Sampled(RandomTokens(150, 1), 12), Sampled({1, 2, 3}, 12),
                                   Sampled(RandomTokens(10, 2), 12)};
  AppendPicture(requests[2], TinyPicture(kWindow + 10, 1));  // Longer than the chunk, too.
  requests[2].prompt.push_back(5);
  std::vector<Reply> replies(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    engine.Submit(requests[i], [&replies, i](Reply reply) { replies[i] = std::move(reply); });
  }
  while (engine.Step()) {
  }
  // It resumes in the middle of a page, which is copied.
  requests.push_back(requests[0]);
  requests.back().prompt.push_back(kVocabulary - 1);
  replies.push_back(engine.Run(requests.back()));

  EXPECT_GT(replies.back().cached_tokens, 2 * kPagePositions);
  EXPECT_GT(engine.draft_counters().drafted, 0);
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_LE(DistanceFromExact(model, requests[i], replies[i]), kLogprobBound) << "request " << i;
  }
}

class SeeingShape : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Requests, SeeingShape,
                         testing::Values("per_layer", "unified", "dense", "experts"),
                         [](const auto& named) { return named.param; });

// Each has the vision path of its released model. The picture crosses the window.
TEST_P(SeeingShape, AgreesInAndAfterAPictureWholeAndSplit) {
  const LogCapture quiet([](LogLevel, std::string_view) {});
  ModelConfig config = NamedConfig(GetParam());
  config.bidirectional_images = GetParam() != "per_layer";
  const VisionConfig& vision = GetParam() == "per_layer" ? kSmallTower
                               : GetParam() == "unified" ? kEmbedder
                                                         : kLargeTower;
  const auto model = ModelOf(config);
  AddSyntheticMedia(*model, {.config = {0, 0, 0, 0, 0, 0, 0}, .vision = vision}, Format::kF16,
                    /*seed=*/1);
  constexpr int kBefore = 64;
  constexpr int kAfter = 34;
  const auto picture = NoisePicture();
  const auto score = [&](EngineOptions options) {
    Request request = {.prompt = RandomTokens(kBefore, 1), .max_tokens = 0};
    AppendPicture(request, picture);
    for (const TokenId token : RandomTokens(kAfter, 2)) request.prompt.push_back(token);
    std::vector<std::vector<float>> rows;
    request.on_prompt_logits = [&](int position, std::span<const float> logits) {
      if (position >= kBefore) rows.emplace_back(logits.begin(), logits.end());
    };
    options.logit_rows = options.chunk;
    Engine(model, nullptr, options).Run(std::move(request));
    return rows;
  };
  const auto expected = score({.threads = 1, .precision = Precision::kExact, .device = "cpu"});
  ASSERT_EQ(std::ssize(expected), picture->tokens + kAfter);
  for (const int layers : {kLayers, 3}) {
    EngineOptions options = OnDevice();
    options.gpu_layers = layers;
    const auto actual = score(options);
    double total = 0;
    for (size_t i = 0; i < expected.size(); ++i) total += KlDivergence(expected[i], actual.at(i));
    const double mean_kl = total / static_cast<double>(expected.size());
    EXPECT_LE(mean_kl, kMeanKlBound) << layers << " layers on the device";
    if (layers == kLayers) RecordProperty("mean_kl", testing::PrintToString(mean_kl));
  }
}

TEST(Requests, AcceptedDraftsAndTheKillSwitchLeaveTheTokensAsTheyAre) {
  const auto model = ModelOf(TinyConfig(Shape::kPerLayerEmbeddings), Format::kF32);
  Request request = Sampled(RandomTokens(kWindow - 5, 1), 16);
  request.sampling = {.temperature = 0, .presence_penalty = 2};  // Or it repeats one token.
  Engine fused(model, nullptr, OnDevice());
  const std::vector<TokenId> tokens = fused.Run(request).tokens;
  const AttentionCounters counters = fused.attention_counters();
  EXPECT_EQ(counters.split_dispatches + counters.split_fallbacks, 15 * kLayers);
  // On CUDA, ggml fuses no heads as small as these.
  if (TestGpu().info.has_own_kernels || !TestDeviceName().starts_with("cuda")) {
    EXPECT_EQ(counters.split_fallbacks, 0);
  }

  setenv("CULET_SPLIT_ATTENTION", "0", /*overwrite=*/1);
  Engine unfused(model, nullptr, OnDevice());
  unsetenv("CULET_SPLIT_ATTENTION");
  EXPECT_EQ(unfused.Run(request).tokens, tokens);
  EXPECT_EQ(unfused.attention_counters().split_dispatches, 0);
  EXPECT_EQ(unfused.attention_counters().split_fallbacks, 0);

  EngineOptions options = OnDevice();
  options.draft = {
      .drafter = std::make_shared<DrafterCheckpoint>(SyntheticDrafter(
          model->config, {.hidden = 64, .ffn_width = 96, .heads = 4}, Format::kQ4_0, 2)),
      .width = 3,
      .adaptive = false,
      .script = [&](int position, TokenId guess) {
        const size_t index = position - request.prompt.size();
        return index < tokens.size() && index != 6 ? tokens[index] : guess;
      }};
  const Reply drafted = Engine(model, nullptr, options).Run(request);
  EXPECT_EQ(drafted.tokens, tokens);
  EXPECT_GE(drafted.accepted_tokens, 8);
}

TEST(Memory, ExpertsLeaveFirstAndThenLayersAndThenItRefuses) {
  ModelConfig config = TinyConfig(Shape::kExperts);
  config.experts = 16;
  const auto model = ModelOf(config, Format::kF32);
  EngineOptions options = OnDevice();
  options.logit_rows = 1;
  DeviceFootprint gpu = EstimateFootprint(*model, options).gpu.value();
  EXPECT_EQ(gpu.host_layers + gpu.host_expert_layers, 0);

  int only_experts = 0;
  while (gpu.layers > 0) {
    options.gpu_memory_bytes = BytesOn(gpu);  // Too little, since some must be spare.
    const DeviceFootprint less = EstimateFootprint(*model, options).gpu.value();
    ASSERT_LT(less.weight_bytes, gpu.weight_bytes);
    ASSERT_LT(BytesOn(less), options.gpu_memory_bytes);
    if (less.host_layers > 0) {
      ASSERT_EQ(less.host_expert_layers, less.layers);
    } else {
      ++only_experts;
    }
    gpu = less;
  }
  EXPECT_EQ(only_experts, kLayers);
  options.gpu_memory_bytes = gpu.weight_bytes;
  EXPECT_MENTIONS(MessageOf([&] { Engine(model, nullptr, options); }), "raise `gpu_memory`");
  options.gpu_layers = kLayers;
  EXPECT_MENTIONS(MessageOf([&] { Engine(model, nullptr, options); }), "lower `gpu_layers`");
}

TEST(Memory, AFullDeviceHasNoBudget) {
  constexpr size_t kMiB = size_t{1} << 20;
  DeviceInfo info = {.name = "cuda:0"};
  info.total_bytes = 16384 * kMiB;
  info.free_bytes = 1025 * kMiB;
  EXPECT_EQ(device::DefaultBudget(info), kMiB);
  info.free_bytes = 40 * kMiB;
  EXPECT_MENTIONS(MessageOf([&] { device::DefaultBudget(info); }), "close what else uses it");
}

TEST(Memory, ASplitIsAnnounced) {
  std::string notices;
  const LogCapture capture([&](LogLevel, std::string_view text) { notices += text; });
  EngineOptions options = OnDevice();
  const Engine whole(TinyModel(), nullptr, options);
  EXPECT_EQ(notices, "");
  options.gpu_layers = 4;
  const Engine split(TinyModel(), nullptr, options);
  EXPECT_MENTIONS(notices, "runs 4 layers");
}

TEST(Memory, ARequestBeyondTheDevicesPagesIsRefusedWithBothCounts) {
  ModelConfig config = TinyConfig(Shape::kKEqualsV);
  config.max_positions = 1 << 17;
  EngineOptions options = OnDevice();
  options.context = 0;
  options.logit_rows = 1;
  options.gpu_memory_bytes = size_t{24} << 20;
  Engine engine(ModelOf(config), nullptr, options);
  const int longest = engine.footprint().context_in_budget;
  EXPECT_EQ(engine.footprint().gpu.value().host_layers, 0);
  EXPECT_LE(BytesOn(engine.footprint().gpu.value()), options.gpu_memory_bytes);
  ASSERT_GE(longest, 8192);
  ASSERT_LT(longest, config.max_positions);
  const std::string message = MessageOf([&] { engine.Run(Sampled({1}, longest)); });
  EXPECT_MENTIONS(message, fmt::format("make {}", longest + 1));
  EXPECT_MENTIONS(message, fmt::format("on the GPU holds {} tokens", longest));
  EXPECT_EQ(engine.Run(Sampled({1}, 2)).tokens.size(), 2);
}

TEST(Memory, APictureThatTheDeviceHasNoRoomForIsRefusedOrEncodedOnTheCpu) {
  const auto model = TinySeeingModel();
  EngineOptions options = OnDevice();
  options.logit_rows = 1;
  const size_t text_bytes = BytesOn(EstimateFootprint(*model, options).gpu.value());
  Request request = Sampled({1}, 4);
  AppendPicture(request, TinyPicture(120, 1));  // Its pixels alone are 3.2 MiB as floats.
  request.prompt.push_back(5);

  options.gpu_memory_bytes = text_bytes + (size_t{3} << 20);
  Engine cramped(model, nullptr, options);
  const auto submit = [&] { cramped.Submit(request, [](const Reply&) {}); };
  EXPECT_MENTIONS(MessageOf(submit), "lower `image_tokens`");

  std::string notices;
  const LogCapture capture([&](LogLevel, std::string_view text) { notices += text; });
  options.gpu_memory_bytes = text_bytes + (size_t{1} << 20);  // Not even for its weights.
  const Reply reply = Engine(model, nullptr, options).Run(request);
  EXPECT_MENTIONS(notices, "runs on the CPU");
  EXPECT_LE(DistanceFromExact(model, request, reply), kLogprobBound);
}

TEST(Auto, PrefersCudaThenFreeMemoryAndPassesOverSoftwareAndIntegratedGpus) {
  std::vector<DeviceInfo> devices = {
      {.name = "ggml-cpu", .free_bytes = 99, .shares_host_memory = true, .is_software = true},
      {.name = "vulkan:0", .free_bytes = 99, .shares_host_memory = true},
      {.name = "metal:1", .description = "Intel(R) Iris(TM) Plus Graphics", .free_bytes = 99}};
  EXPECT_FALSE(device::BestGpu(devices));
  for (const DeviceInfo& better :
       {DeviceInfo{.name = "vulkan:1", .free_bytes = 24},
        {.name = "cuda:0", .free_bytes = 8},
        {.name = "cuda:1", .free_bytes = 12},
        {.name = "metal:0", .free_bytes = 16, .shares_host_memory = true}}) {
    devices.push_back(better);
    EXPECT_EQ(device::BestGpu(devices).value().name, better.name);
  }
}

}  // namespace
}  // namespace culet
