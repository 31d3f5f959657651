// The device under test, models for it, and a way to give it and the CPU the same steps.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/device/device_backend.h"
#include "backend/device/devices.h"
#include "base/environment.h"
#include "base/error.h"
#include "engine/setup/device_comparison.h"
#include "engine/tiny_models.h"
#include "model/text_tower.h"

namespace culet {

inline constexpr double kMeanKlBound = 0.015;

// Each test program names the device on which it runs without a GPU, and readies it.
std::string StandInDevice();

// CULET_TEST_DEVICE puts these tests on a GPU.
inline std::string TestDeviceName() {
  const std::string_view name = Environment("CULET_TEST_DEVICE");
  return name.empty() ? StandInDevice() : std::string(name);
}

// Finding a real one takes a good part of a second.
inline const device::Gpu& TestGpu() {
  static const auto* const gpu =
      new device::Gpu(device::OpenGpu(device::FindDevice(TestDeviceName()), /*threads=*/1));
  return *gpu;
}

inline std::string MessageOf(const auto& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline size_t BytesOn(const DeviceFootprint& gpu) {
  return gpu.weight_bytes + gpu.scratch_bytes + gpu.kv_bytes;
}

inline EngineOptions OnDevice() {
  return {.threads = 1, .context = 512, .chunk = 32, .logit_rows = 24, .device = TestDeviceName()};
}

#define EXPECT_MENTIONS(text, part) EXPECT_NE((text).find(part), std::string::npos) << (text)

// Makes a tensor float32, and returns its values to be changed.
inline std::span<float> Editable(Checkpoint& model, const std::string& name) {
  Tensor& tensor = model.tensors.at(name);
  const auto values = std::make_shared<std::vector<float>>(tensor.rows * tensor.cols);
  for (int64_t row = 0; row < tensor.rows; ++row) {
    DecodeRow(tensor, row, 0, std::span(*values).subspan(row * tensor.cols, tensor.cols));
  }
  tensor = {Format::kF32, tensor.rows, tensor.cols, std::as_bytes(std::span(*values)).data()};
  model.storage.push_back(values);
  return *values;
}

// Each token's embedding ranks the experts in its first channels, which no layer then changes and
// which are all that the routers read. So no rounding can change which experts are chosen.
inline void GiveRoutersMargins(Checkpoint& model) {
  const ModelConfig& config = model.config;
  const std::span<float> embedding = Editable(model, "embed_tokens");
  std::mt19937 random(3);
  for (int64_t token = 0; token < config.vocab_size; ++token) {
    const std::span<float> ranks = embedding.subspan(token * config.hidden, config.experts);
    std::iota(ranks.begin(), ranks.end(), 0.5F - static_cast<float>(config.experts) / 2);
    std::ranges::shuffle(ranks, random);
    for (float& rank : ranks) rank /= 2 * config.embedding_scale;
  }
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    const std::string prefix = "layers." + std::to_string(layer) + ".";
    for (const char* norm : {"post_attention_layernorm", "post_feedforward_layernorm"}) {
      std::ranges::fill(Editable(model, prefix + norm).first(config.experts), 0);
    }
    std::ranges::fill(Editable(model, prefix + "router.scale"), 16);
    const std::span<float> router = Editable(model, prefix + "router.proj");
    std::ranges::fill(router, 0);
    for (size_t expert = 0; std::cmp_less(expert, config.experts); ++expert) {
      router[expert * config.hidden + expert] = 1;
    }
  }
}

inline std::shared_ptr<Checkpoint> ModelOf(const ModelConfig& config,
                                           Format matrices = Format::kQ4_0) {
  auto model = std::make_shared<Checkpoint>(SyntheticCheckpoint(config, matrices, Format::kF32, 1));
  if (config.experts > 0) GiveRoutersMargins(*model);
  return model;
}

inline ModelConfig NamedConfig(const std::string& name) {
  if (name == "per_layer") return TinyConfig(Shape::kPerLayerEmbeddings);
  ModelConfig config = TinyConfig(name == "experts" ? Shape::kExperts : Shape::kKEqualsV);
  if (name == "experts") {
    config.experts = 8;  // lavapipe cannot multiply by a router of fewer.
    config.hidden = 32;  // Wider experts take a larger shader, which it is slow to compile.
  }
  if (name == "gemma3") {
    config.family = Family::kGemma3;
    config.score_scale = 0.25F;
  }
  for (LayerConfig& layer : config.layers) {
    if (name == "dense") layer.kv_heads *= 2;
    if (name != "gemma3") continue;
    layer.k_equals_v = false;
    if (!layer.sliding) layer.rope = {1e6, layer.head_dim / 2, 8};
  }
  return config;
}

inline const VisionConfig kSmallTower = {.width = 64,
                                         .positions = 32,
                                         .layers = 2,
                                         .heads = 2,
                                         .head_dim = 32,
                                         .ffn_width = 96,
                                         .clipped = true};
// Like the published one's, its head size and feed-forward width do not divide by 32.
inline const VisionConfig kLargeTower = {.width = 80,
                                         .positions = 32,
                                         .layers = 2,
                                         .heads = 2,
                                         .head_dim = 40,
                                         .ffn_width = 112,
                                         .standardise = true};
inline const VisionConfig kEmbedder = {.kind = VisionKind::kEmbedder, .width = 32, .positions = 32};

// 30 tokens of 270 patches, so a tower goes in slices.
inline std::shared_ptr<const MediaInput> NoisePicture() {
  Image image = {.width = 48 * 6, .height = 48 * 5};
  std::mt19937 random(1);
  image.pixels.resize(size_t{3} * image.width * image.height);
  for (uint8_t& value : image.pixels) value = static_cast<uint8_t>(random());
  return MakeImageInput(MediaKind::kImage, std::move(image), 30);
}

inline BackendOptions PairOptions() {
  return {.max_rows = 128,
          .max_wanted = 128,
          .max_positions = 320,
          .max_sequences = 2,
          .window = kWindow};
}

// A sequence's share of a step. The last of each `wanted_every` rows is wanted; none for 0.
struct Share {
  int sequence = 0;
  int rows = 0;
  int wanted_every = 0;
};

// The device's back end, and `exact` on the CPU.
class BackendPair {
 public:
  // Two sequences of the longest length have ten pages, so sliding ones must be used again.
  static constexpr PerKind<int> kCapacity = {.sliding = 7, .global = 10};

  explicit BackendPair(std::shared_ptr<const Checkpoint> model, device::Placement placement = {},
                       BackendOptions options = PairOptions(), const device::Gpu& gpu = TestGpu())
      : model_(std::move(model)),
        device_(MakeDeviceBackend(gpu, BuildTextTower(*model_), placement, options)) {
    options.precision = Precision::kExact;
    cpu_ = MakeCpuBackend(BuildTextTower(*model_), options);
    device_->SetSpareBytes(size_t{256} << 20);
    cpu_->Load(kCapacity);
    device_->Load(kCapacity);
    for (const KvKind kind : kKvKinds) {
      free_[kind].resize(kCapacity[kind]);
      std::iota(free_[kind].begin(), free_[kind].end(), 0);
      std::shuffle(free_[kind].begin(), free_[kind].end(), random_);
    }
  }

  Backend& cpu() { return *cpu_; }
  device::DeviceBackend& device() { return *device_; }
  PerKind<PageTable> pages(int sequence) const {
    return {sequences_[sequence].pages.sliding, sequences_[sequence].pages.global};
  }
  int length(int sequence) const { return sequences_[sequence].length; }

  void Run(const std::vector<Share>& shares) {
    Step step;
    for (const Share& share : shares) Append(share, step);
    cpu_->Run(step);
    device_->Run(step);
    for (int i = 0; i < std::ssize(step.wanted); ++i) Compare(cpu_->Output(i), device_->Output(i));
    for (const Share& share : shares) ReleaseBehindWindow(sequences_[share.sequence]);
  }

  void RunEveryKindOfStep() {
    Run({{0, 1, 1}});               // A row that sees only itself.
    Run({{0, 70, 0}, {1, 30, 0}});  // Nothing wanted.
    Run({{0, 50, 1}, {1, 41, 1}});  // Everything wanted, into and past the window.
    Run({{1, 1, 1}, {0, 33, 0}});   // One streams while the other reads its prompt.
    Run({{0, 9, 0}, {1, 100, 7}});  // A chunk longer than the window.
    Run({{0, 1, 1}, {1, 1, 1}});
    Run({{0, 1, 1}, {1, 1, 1}});      // The step that the device expects.
    Run({{0, 5, 1}, {1, 2, 1}});      // Drafts, of two widths.
    Run({{0, 90, 90}, {1, 30, 30}});  // From here on, in pages that were released.
    Run({{1, 60, 3}, {0, 40, 0}});
    Run({{1, 1, 1}, {0, 1, 1}});
  }

  void Compare(std::span<const float> expected, std::span<const float> actual) {
    ASSERT_EQ(expected.size(), actual.size());
    const double kl = KlDivergence(expected, actual);
    total_kl_ += kl;
    largest_kl_ = std::max(largest_kl_, kl);
    device_logits_.emplace_back(actual.begin(), actual.end());
  }

  double mean_kl() const { return total_kl_ / static_cast<double>(device_logits_.size()); }
  double largest_kl() const { return largest_kl_; }
  const std::vector<std::vector<float>>& device_logits() const { return device_logits_; }

  // A mean alone would hide one wrong row among the right ones.
  void ExpectAgreement() const {
    EXPECT_LE(mean_kl(), kMeanKlBound);
    EXPECT_LE(largest_kl(), 10 * kMeanKlBound);
    testing::Test::RecordProperty("mean_kl", testing::PrintToString(mean_kl()));
  }

 private:
  struct Sequence {
    int length = 0;
    PerKind<std::vector<PageId>> pages;
  };

  void Append(const Share& share, Step& step) {
    Sequence& sequence = sequences_[share.sequence];
    for (int row = 1; row <= share.rows; ++row) {
      const int position = sequence.length++;
      if (position % kPagePositions == 0) AddPages(sequence);
      if (share.wanted_every != 0 && row % share.wanted_every == 0) {
        step.wanted.push_back(static_cast<int>(step.rows.size()));
      }
      step.rows.push_back(
          {.token = static_cast<TokenId>(random_() % kVocabulary),
           .position = position,
           .sequence = static_cast<int>(step.page_tables.size()),
           .visible = {{std::max(position + 1 - kWindow, 0), position + 1}, {0, position + 1}}});
    }
    step.page_tables.push_back(pages(share.sequence));
  }

  // A page comes full of NaN, which nothing may read.
  void AddPages(Sequence& sequence) {
    for (const KvKind kind : kKvKinds) {
      const PageId page = sequence.pages[kind].emplace_back(free_[kind].at(0));
      free_[kind].pop_front();
      cpu_->ProvidePage(kind, page);
      device_->ProvidePage(kind, page);
      const std::vector poison(device_->Measure().page_bytes[kind], std::byte{0xFF});
      device_->WritePage(kind, page, poison);
    }
  }

  void ReleaseBehindWindow(Sequence& sequence) {
    for (int index = 0; index < (sequence.length + 1 - kWindow) / kPagePositions; ++index) {
      const PageId page = std::exchange(sequence.pages.sliding[index], kNoPage);
      if (page != kNoPage) free_.sliding.push_back(page);
    }
  }

  const std::shared_ptr<const Checkpoint> model_;
  const std::unique_ptr<device::DeviceBackend> device_;
  std::unique_ptr<Backend> cpu_;
  std::mt19937 random_{7};
  PerKind<std::deque<PageId>> free_;
  std::array<Sequence, 2> sequences_;
  double total_kl_ = 0;
  double largest_kl_ = 0;
  std::vector<std::vector<float>> device_logits_;
};

}  // namespace culet
