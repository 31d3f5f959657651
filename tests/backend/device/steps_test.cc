// A device's back end against `exact` on the CPU, step by step.
#include <gtest/gtest.h>

#include "backend/device/support.h"
#include "base/error.h"
#include "checkpoint/drafter/drafter.h"
#include "checkpoint/synthetic/synthetic_media.h"
#include "engine/encode/media_encoder.h"

namespace culet {
namespace {

// Companions' work is in the profile too, and the host's is not "on" anything.
void ExpectAllOnDevice(Backend& backend) {
  const std::vector<ProfileEntry> profile = backend.TakeProfile();
  EXPECT_FALSE(profile.empty());
  for (const ProfileEntry& entry : profile) {
    EXPECT_TRUE(entry.operation.ends_with(" on " + backend.Name())) << entry.operation;
  }
}

BackendOptions Profiled() {
  BackendOptions options = PairOptions();
  options.profile = true;
  return options;
}

// Only two rows are compared, so the weights are floats and the bound is far below that on a mean.
void CompareDrafters(const ModelConfig& config, device::Placement placement) {
  if (config.family != Family::kGemma4) return;
  const auto target = ModelOf(config, Format::kF32);
  const Checkpoint& model = *target;
  BackendPair pair(target, placement, Profiled());
  pair.Run({{0, kWindow + 5, 0}});
  pair.Run({{1, kWindow, 0}});
  const DrafterCheckpoint drafter = SyntheticDrafter(
      model.config, {.hidden = 64, .ffn_width = 96, .heads = 4}, Format::kF32, /*seed=*/2);
  std::vector<float> inputs(size_t{4} * model.config.hidden);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = std::sin(static_cast<float>(i * i));
  Step step = {.wanted = {0, 1}, .inputs = {inputs}};
  for (const int sequence : {0, 1}) {
    const int end = pair.length(sequence);
    step.rows.push_back({0, end, sequence, {{end - kWindow + 1, end}, {0, end}}});
    step.page_tables.push_back(pair.pages(sequence));
  }
  const auto run_on = [&](Backend& backend) {
    auto companion = backend.MakeCompanion(BuildDrafter(drafter, model), {});
    companion->Load();
    companion->Reserve({2, 2, 2});
    companion->Run(step);
    return companion;
  };
  const auto expected = run_on(pair.cpu());
  const auto actual = run_on(pair.device());
  for (const int row : {0, 1}) {
    EXPECT_LE(KlDivergence(expected->Output(row), actual->Output(row)), kMeanKlBound / 10);
  }
  if (placement.host_layers == 0) ExpectAllOnDevice(pair.device());
}

class EveryShape : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Device, EveryShape,
                         testing::Values("per_layer", "unified", "dense", "experts", "gemma3"),
                         [](const auto& named) { return named.param; });

TEST_P(EveryShape, AgreesWithNothingOnTheHost) {
  const auto model = ModelOf(NamedConfig(GetParam()));
  BackendPair pair(model, {}, Profiled());
  pair.RunEveryKindOfStep();
  pair.ExpectAgreement();
  ExpectAllOnDevice(pair.device());
  CompareDrafters(model->config, {});
}

TEST_P(EveryShape, AgreesWhenSplit) {
  const auto model = ModelOf(NamedConfig(GetParam()));
  // With shared KV, the first leaves one kind of cache on each side, and the second both on the
  // host.
  for (const int host_layers : {2, 4}) {
    BackendPair pair(model, {host_layers, host_layers + 1});
    pair.RunEveryKindOfStep();
    pair.ExpectAgreement();
    CompareDrafters(model->config, {host_layers, host_layers + 1});
  }
}

// On devices proper, ggml rounds to float16 or TF32 even here.
TEST_P(EveryShape, IsExactWhenAskedToBe) {
  BackendOptions options = PairOptions();
  options.precision = Precision::kExact;
  BackendPair pair(ModelOf(NamedConfig(GetParam())), {}, options);
  pair.RunEveryKindOfStep();
  EXPECT_LE(pair.largest_kl(),
            TestGpu().info.has_own_kernels || TestDeviceName() == "ggml-cpu" ? 1e-8 : kMeanKlBound);
}

TEST(Device, AgreesWithOnlyTheExpertsOrOnlyTheHeadMoved) {
  for (const device::Placement placement : {device::Placement{0, 4}, {kLayers, kLayers}}) {
    BackendPair pair(ModelOf(TinyConfig(Shape::kExperts)), placement);
    pair.RunEveryKindOfStep();
    pair.ExpectAgreement();
  }
}

TEST(Device, AgreesWithAnyNumberOfActiveExperts) {
  ModelConfig config = TinyConfig(Shape::kExperts);
  config.experts = 8;
  for (const int active : {1, 3, 8}) {
    config.active_experts = active;
    BackendPair pair(ModelOf(config));
    pair.Run({{0, 40, 1}});
    pair.Run({{0, 1, 1}});
    pair.ExpectAgreement();
  }
}

// Query groups of 8, 4, 16 and 2, as on the released models.
TEST(PublishedHeads, AgreeAndAreFused) {
  for (const auto& [heads, sliding, global] : {std::array{8, 1, 1}, {8, 2, 2}, {16, 8, 1}}) {
    ModelConfig config = TinyConfig(Shape::kKEqualsV);
    config.heads = heads;
    config.first_shared_layer = 2;
    config.layers = {{true, 256, sliding, 96, 0, false, {1e4, 128}},
                     {false, 512, global, 96, 1, true, {1e6, 64}}};
    BackendPair pair(ModelOf(config));
    pair.Run({{0, 90, 3}});
    pair.Run({{0, 1, 1}});
    pair.Run({{0, 4, 1}, {1, 2, 1}});
    pair.Run({{0, 1, 1}, {1, 1, 1}});
    pair.ExpectAgreement();
    EXPECT_EQ(pair.device().attention_counters().split_dispatches,
              TestGpu().info.has_own_kernels ? 6 : 4);  // ggml does not count a step with drafts.
  }
}

TEST(Device, SurvivesActivationsThatOverflowFloat16) {
  const auto model = ModelOf(TinyConfig(Shape::kKEqualsV), Format::kF16);
  for (float& gain : Editable(*model, "layers.1.pre_feedforward_layernorm")) gain *= 1000;
  BackendPair pair(model);
  pair.Run({{0, 30, 1}});  // It shows in the logits, and the step is run again.
  pair.Run({{0, 1, 1}});
  BackendPair unseen(model);
  unseen.Run({{0, 30, 0}});  // It would show only in the cache.
  unseen.Run({{0, 1, 1}});
  pair.ExpectAgreement();
  unseen.ExpectAgreement();
}

TEST(Device, PagesCanBeCopiedReadAndWrittenOnBothSidesOfASplit) {
  BackendPair pair(ModelOf(TinyConfig(Shape::kKEqualsV)), {3, 3});
  pair.Run({{0, kPagePositions, 0}});
  Backend& backend = pair.device();
  for (const KvKind kind : kKvKinds) {
    const PageId page = pair.pages(0)[kind][0];
    const PageId other = (page + 1) % BackendPair::kCapacity[kind];
    std::vector<std::byte> bytes(backend.Measure().page_bytes[kind]);
    backend.ProvidePage(kind, other);
    backend.CopyPage(kind, page, other);
    backend.WritePage(kind, page, bytes);
    backend.ReadPage(kind, other, bytes);
    backend.WritePage(kind, page, bytes);
  }
  pair.Run({{0, 5, 1}});
  pair.ExpectAgreement();
}

TEST(Device, RefusesAMissingPageRatherThanAborting) {
  BackendPair pair(TinyModel());
  for (const PageId page : {kNoPage, BackendPair::kCapacity.global}) {
    const PageTable table(&page, 1);
    const Step step = {.rows = {{.visible = {{0, 1}, {0, 1}}}}, .page_tables = {{table, table}}};
    EXPECT_THROW(pair.device().Run(step), Error);
  }
  pair.Run({{0, 3, 1}});
  pair.ExpectAgreement();
}

TEST(Device, RefusesARowOutOfRangeRatherThanAborting) {
  BackendPair pair(TinyModel());
  pair.Run({{0, 3, 1}});
  const Step step = {.rows = {{1, 3, 0, {{0, 4}, {0, 4}}}, {1, 4, 0, {{0, 5}, {0, 5}}}},
                     .page_tables = {pair.pages(0)},
                     .wanted = {2}};
  EXPECT_THROW(pair.device().Run(step), Error);
}

TEST(Vision, EveryEncoderAgreesWithNothingOnTheHost) {
  const auto input = NoisePicture();
  for (const VisionConfig& vision : {kSmallTower, kLargeTower, kEmbedder}) {
    const auto model = ModelOf(TinyConfig(Shape::kKEqualsV));
    AddSyntheticMedia(*model, {.config = {0, 0, 0, 0, 0, 0, 0}, .vision = vision}, Format::kF16,
                      /*seed=*/1);
    BackendPair pair(model, {}, Profiled());
    const auto expected = MediaEncoder(*model, pair.cpu()).Encode(*input);

    MediaEncoder encoder(*model, pair.device());
    encoder.Start(*input);
    EXPECT_EQ(encoder.Continue(Deadline{}), nullptr);  // Loading pauses too, whatever the kind.
    encoder.Continue(kNoDeadline);
    encoder.Start(*input);
    std::shared_ptr<const SoftTokens> actual;
    int pauses = 0;
    while ((actual = encoder.Continue(Deadline{})) == nullptr) {
      pair.Run({{0, 1, 1}});  // A stream goes on meanwhile.
      ++pauses;
    }
    EXPECT_EQ(pauses > 0, vision.kind == VisionKind::kTower);
    ASSERT_EQ(actual->values.size(), expected->values.size());
    double error = 0;
    double energy = 0;
    for (size_t i = 0; i < actual->values.size(); ++i) {
      error += std::pow(actual->values[i] - expected->values[i], 2);
      energy += std::pow(expected->values[i], 2);
    }
    EXPECT_LE(std::sqrt(error / energy), 0.02) << "width " << vision.width;
    ExpectAllOnDevice(pair.device());
  }
}

}  // namespace
}  // namespace culet
