// What is particular to ggml's graphs. The tests of every GPU are in tests/backend/device.
#include <gtest/gtest.h>

#include <filesystem>

#include "backend/device/memory_plan.h"
#include "backend/device/session.h"
#include "backend/device/support.h"
#include "backend/device/weight_formats.h"
#include "backend/ggml/faulty_device.h"
#include "base/log.h"
#include "base/temporary_folder.h"
#include "engine/setup/device_trust.h"
#include "tensor/random_tensor.h"

namespace culet {

std::string StandInDevice() { return "ggml-cpu"; }

namespace {

std::shared_ptr<device::Device> OpenTestDevice() {
  return device::OpenDevice(device::FindDevice(TestDeviceName()), /*threads=*/1);
}

TEST(Device, FallsBackToUnfusedAttentionAndCountsThat) {
  std::vector<std::string> warnings;
  const LogCapture capture([&](LogLevel, std::string_view text) { warnings.emplace_back(text); });
  const auto device = std::make_shared<FaultyDevice>(OpenTestDevice());
  device->fuses = false;
  BackendPair pair(ModelOf(TinyConfig(Shape::kKEqualsV)), {}, PairOptions(), ThroughGgml(device));
  pair.RunEveryKindOfStep();
  pair.ExpectAgreement();
  const AttentionCounters counters = pair.device().attention_counters();
  EXPECT_EQ(counters.split_dispatches, 0);
  EXPECT_EQ(counters.split_fallbacks, 4 * kLayers);  // Four steps add one token to each sequence.
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_TRUE(warnings[0].ends_with(counters.fallback_reason)) << warnings[0];
}

TEST(Device, CutsOperandsThatAreTooLargeForIt) {
  ModelConfig config = TinyConfig(Shape::kKEqualsV);
  config.vocab_size = 1500;  // The head takes three arrays.
  const auto device = std::make_shared<FaultyDevice>(OpenTestDevice());
  device->fuses = false;  // A chunk's scores are then too large as well.
  device->largest_array = size_t{128} << 10;
  const LogCapture quiet([](LogLevel, std::string_view) {});
  BackendPair pair(ModelOf(config), {}, PairOptions(), ThroughGgml(device));
  pair.RunEveryKindOfStep();
  pair.ExpectAgreement();
}

TEST(Device, KeepsOneGraphWhileAStreamDecodesAndOverlapChangesNoBit) {
  const auto model = ModelOf(TinyConfig(Shape::kPerLayerEmbeddings));
  const auto decode = [&model](bool overlap) {
    const auto device = std::make_shared<FaultyDevice>(OpenTestDevice());
    BackendPair pair(model, {}, PairOptions(), ThroughGgml(device));
    pair.device().SetOverlap(overlap);
    pair.Run({{0, 55, 0}});
    const int before = device->graphs;
    for (int i = 0; i < 40; ++i) pair.Run({{0, 1, 1}});  // Into a new page, and past the window.
    EXPECT_EQ(device->graphs - before, 1);
    pair.Run({{1, 1, 1}});  // Not the step that was expected.
    pair.Run({{0, 1, 1}});
    pair.ExpectAgreement();
    return pair.device_logits();
  };
  EXPECT_EQ(decode(true), decode(false));
}

TEST(WeightFormats, NoWeightChangesItsValue) {
  constexpr int kCols = 768;
  std::vector<OwnedTensor> tensors;
  tensors.reserve(kFormatCount);
  for (int format = 0; format < kFormatCount; ++format) {
    tensors.push_back(RandomTensor(static_cast<Format>(format), 3, kCols, 1, format));
  }
  for (const int bits : {2, 3, 4, 5, 6, 8}) {
    for (const Format scales : {Format::kF16, Format::kBf16, Format::kF32}) {
      tensors.push_back(RandomTensor(Format::kMlxAffine, 3, kCols, 1, bits, {bits, 128, scales}));
    }
  }
  for (const auto& [tensor, storage] : tensors) {
    const device::Encoding encoding = device::EncodingOf(tensor);
    std::vector<std::byte> bytes(encoding.RowBytes(kCols));
    device::ScaleLosses losses;
    device::EncodeRow(tensor, 2, encoding, bytes.data(), losses);
    std::vector<float> expected(kCols);
    std::vector<float> actual(size_t{2} * kCols);
    DecodeRow(tensor, 2, 0, expected);
    const int64_t cols = int64_t{encoding.terms} * kCols;
    DecodeRow({encoding.format, 1, cols, bytes.data()}, 0, 0, std::span(actual).first(cols));
    for (int i = 0; i < kCols; ++i) {
      // The sum of two terms is rounded twice.
      ASSERT_NEAR(actual[i] + actual[kCols + i], expected[i], encoding.terms == 1 ? 0 : 1e-6)
          << FormatName(tensor) << " at " << i;
    }
    EXPECT_EQ(losses.rounded + losses.overflowed, 0) << FormatName(tensor);
  }
}

TEST(WeightFormats, ScalesBeyondFloat16AreCounted) {
  for (const float deviation : {1e-7F, 1e7F}) {
    const OwnedTensor tensor = RandomTensor(Format::kMlxAffine, 1, 256, deviation, 1);
    const device::Encoding encoding = device::EncodingOf(tensor.view);
    std::vector<std::byte> bytes(encoding.RowBytes(256));
    device::ScaleLosses losses;
    device::EncodeRow(tensor.view, 0, encoding, bytes.data(), losses);
    EXPECT_GT(deviation < 1 ? losses.rounded : losses.overflowed, 0);
  }
}

TEST(Device, RefusesBytesOutOfRangeRatherThanAborting) {
  const auto device = OpenTestDevice();
  const auto arrays = device->Describe({{Format::kF32, 8, 4}});
  arrays->Allocate();
  std::array<std::byte, 8 * sizeof(float)> row = {};
  EXPECT_NO_THROW(arrays->Write(0, 3 * row.size(), row));
  EXPECT_THROW(arrays->Write(0, 3 * row.size() + 1, row), Error);
  EXPECT_THROW(arrays->Read(0, 3 * row.size() + 1, row), Error);
  EXPECT_THROW(arrays->CopyRows(0, 0, 3, 2), Error);
  EXPECT_THROW(device->Describe({{Format::kQ4_0, 40, 4}}), Error);
}

TEST(Memory, TheFallbackRouteIsChargedItsOwnScratch) {
  ModelConfig config = TinyConfig(Shape::kKEqualsV);
  for (LayerConfig& layer : config.layers) layer.head_dim = 64;  // Which every device fuses.
  const auto model = ModelOf(config);
  const auto device = std::make_shared<FaultyDevice>(OpenTestDevice());
  BackendOptions options = PairOptions();
  options.max_positions = 4096;
  device::MemoryDemand demand = {
      .budget_bytes = size_t{1} << 30,
      .layers = kLayers,
      .least_positions = 4096,
      .peak_pages = [](int length) { return PerKind<int>{5, length / kPagePositions}; }};
  const auto plan = [&] {
    return PlanMemory(ThroughGgml(device), BuildTextTower(*model), options, demand);
  };
  const DeviceFootprint fused = plan().footprint;
  device->fuses = false;
  const DeviceFootprint unfused = plan().footprint;
  EXPECT_EQ(unfused.attention.global, "unfused");
  EXPECT_GT(unfused.scratch_bytes, sizeof(float) * config.heads * options.max_rows * 4096);

  demand.budget_bytes = BytesOn(fused);
  EXPECT_THROW(plan(), Error);
  device->fuses = true;
  EXPECT_NO_THROW(plan());
}

TEST(Auto, TrustsADeviceOnlyOnceItHasAgreedAndRemembersThat) {
  const TemporaryFolder cache("trust");
  const auto model = ModelOf(TinyConfig(Shape::kExperts));
  const auto device = std::make_shared<FaultyDevice>(OpenTestDevice());
  const auto check = [&] { RequireTrust(ThroughGgml(device), *model, {}, cache.path()); };
  device->misreads_positions = true;
  EXPECT_MENTIONS(MessageOf(check), "disagrees with the CPU");
  EXPECT_FALSE(std::filesystem::exists(cache.path()));

  device->misreads_positions = false;
  check();
  const int graphs = device->graphs;
  check();
  EXPECT_EQ(device->graphs, graphs);
  RequireTrust(ThroughGgml(device), *ModelOf(model->config, Format::kQ8_0), {}, cache.path());
  EXPECT_GT(device->graphs, graphs) << "other kernels need a check of their own";
}

}  // namespace
}  // namespace culet
