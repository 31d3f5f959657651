#include "checkpoint/drafter/drafter.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <string>
#include <utility>

#include "base/error.h"
#include "checkpoint/synthetic/synthetic.h"
#include "checkpoint/tensors/recipe.h"
#include "tensor/quantise.h"
#include "tensor/random_tensor.h"

namespace culet {
namespace {

// Packed copies of quantised drafters outlive a run. Raise this with any change to the choice.
constexpr int kDrafterRecipeVersion = 1;

bool LiesOnFourBitGrid(const Tensor& floats) {
  const Tensor row = QuantisedView(floats, Format::kQ4_0).Rows(floats.rows / 2, 1);
  std::vector<std::byte> blocks(row.TotalBytes());
  return QuantiseAndMeasure(row, blocks.data()).Relative() < kLargestGridError;
}

LayerConfig BorrowingLayer(const ModelConfig& target, const DrafterGeometry& geometry,
                           bool sliding) {
  const auto source =
      std::find_if(target.layers.rbegin(), target.layers.rend(),
                   [sliding](const LayerConfig& layer) { return layer.sliding == sliding; });
  if (source == target.layers.rend()) {
    Fail("it reads the cache of a {} layer, and the model has none",
         sliding ? "sliding" : "global");
  }
  if (geometry.heads % source->kv_heads != 0) {
    Fail("the model's {} KV heads do not divide its {} query heads", source->kv_heads,
         geometry.heads);
  }
  LayerConfig layer = *source;
  layer.ffn_width = geometry.ffn_width;
  layer.kv_source = kTargetsKv;
  layer.k_equals_v = false;
  return layer;
}

}  // namespace

DrafterCheckpoint DescribeDrafter(const ModelConfig& target, const DrafterGeometry& geometry) {
  if (target.family != Family::kGemma4) Fail("only Gemma 4 has drafters, and the model is Gemma 3");
  if (target.window < 2) Fail("the model's window of one token leaves it nothing to read");
  if (geometry.clusters > 0 && (target.vocab_size % geometry.clusters != 0 ||
                                geometry.active_clusters > geometry.clusters)) {
    Fail("its head takes {} of {} equal clusters, which {} tokens cannot make",
         geometry.active_clusters, geometry.clusters, target.vocab_size);
  }
  DrafterCheckpoint drafter = {.target = target, .geometry = geometry};
  ModelConfig& config = drafter.stack.config;
  config = {.vocab_size = target.vocab_size,
            .hidden = geometry.hidden,
            .heads = geometry.heads,
            .window = target.window,
            .max_positions = target.max_positions};
  for (const bool sliding : geometry.sliding) {
    config.layers.push_back(BorrowingLayer(target, geometry, sliding));
  }
  return drafter;
}

std::vector<TensorSpec> ExpectedTensors(const DrafterCheckpoint& drafter) {
  std::vector<TensorSpec> specs = ExpectedTensors(drafter.stack.config);
  const auto add = [&](const char* name, const char* gguf_name, int64_t rows, int64_t cols) {
    specs.push_back({name, gguf_name, TensorRole::kMatrix, rows, cols});
  };
  const DrafterGeometry& own = drafter.geometry;
  add("pre_projection", "nextn.pre_projection.weight", own.hidden,
      int64_t{2} * drafter.target.hidden);
  add("post_projection", "nextn.post_projection.weight", drafter.target.hidden, own.hidden);
  if (own.clusters > 0) add("centroids", "masked_embd_centroids.weight", own.clusters, own.hidden);
  return specs;
}

void QuantiseDrafter(DrafterCheckpoint& drafter) {
  Checkpoint& stack = drafter.stack;
  for (const TensorSpec& spec : ExpectedTensors(drafter)) {
    const bool is_table = spec.role == TensorRole::kTable;
    if (spec.IsVector() || !stack.Has(spec.name)) continue;
    if (is_table && drafter.geometry.clusters > 0) continue;
    Tensor& tensor = stack.tensors.at(spec.name);
    if (!IsFloat(tensor.format) || tensor.cols % BlockElements(Format::kQ4_0) != 0) continue;
    const bool narrow = is_table || LiesOnFourBitGrid(tensor);
    tensor = QuantisedView(tensor, narrow ? Format::kQ4_0 : Format::kQ8_0);
  }
  if (stack.identity.empty()) return;
  stack.identity +=
      fmt::format("drafter recipe {}, quantiser {}\n", kDrafterRecipeVersion, kQuantiserVersion);
}

DrafterCheckpoint SyntheticDrafter(const ModelConfig& target, const DrafterGeometry& geometry,
                                   Format format, uint64_t seed) {
  DrafterCheckpoint drafter = DescribeDrafter(target, geometry);
  Checkpoint& stack = drafter.stack;
  stack = SyntheticCheckpoint(stack.config, format, format, seed);
  std::mt19937_64 random(~seed);
  for (const TensorSpec& spec : ExpectedTensors(drafter)) {
    if (stack.Has(spec.name) || spec.optional) continue;
    OwnedTensor tensor = RandomTensor(format, spec.rows, spec.cols,
                                      1 / std::sqrt(static_cast<float>(spec.cols)), random());
    stack.tensors.emplace(spec.name, tensor.view);
    stack.storage.push_back(std::move(tensor.storage));
  }
  if (geometry.clusters > 0) {
    drafter.cluster_tokens.resize(target.vocab_size);
    std::iota(drafter.cluster_tokens.begin(), drafter.cluster_tokens.end(), 0);
    std::ranges::shuffle(drafter.cluster_tokens, random);
  }
  return drafter;
}

DrafterGeometry VariantDrafter(const ModelConfig& variant) {
  if (variant.per_layer_width > 0) {
    return {.hidden = 256, .ffn_width = 2048, .heads = 4, .clusters = 2048, .active_clusters = 32};
  }
  return {.hidden = 1024, .ffn_width = 8192, .heads = variant.heads};
}

}  // namespace culet
