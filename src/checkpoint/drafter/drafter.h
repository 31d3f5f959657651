// A multi-token-prediction drafter ("assistant"): a few layers that have no keys or values of their
// own, and guess the next tokens of one model from its cache and its last hidden row.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/tensors/tensor_table.h"

namespace culet {

// The LayerConfig::kv_source of a drafter's layers: the target's last layer of their kind.
inline constexpr int kTargetsKv = -1;

// What is a drafter's own. Its attention's geometry, and its vocabulary, are the target's.
struct DrafterGeometry {
  int hidden = 0;
  int ffn_width = 0;
  int heads = 0;
  std::vector<bool> sliding = {true, true, true, false};  // By layer.
  // Of a centroid head, which scores only the tokens of its best clusters. 0: a dense head.
  int clusters = 0;
  int active_clusters = 0;
};

struct DrafterCheckpoint {
  ModelConfig target;
  DrafterGeometry geometry;
  // A text tower's tensors, whose embedding is only a head, and "pre_projection",
  // "post_projection" and perhaps "centroids".
  Checkpoint stack;
  std::vector<TokenId> cluster_tokens;  // [clusters, vocabulary / clusters]

  const Tensor& head() const {
    return stack.Get(stack.Has("lm_head") ? "lm_head" : "embed_tokens");
  }
};

// Has no tensors yet. Fails if `target` cannot have such a drafter.
DrafterCheckpoint DescribeDrafter(const ModelConfig& target, const DrafterGeometry& geometry);

// Their GGUF names are llama.cpp's.
std::vector<TensorSpec> ExpectedTensors(const DrafterCheckpoint& drafter);

// `path` is as for OpenCheckpoint(). Refuses a drafter that was made for another model.
DrafterCheckpoint OpenDrafter(const std::filesystem::path& path, const Checkpoint& target);

// Replaces float matrices by quantised views, since a drafter's errors cost only some acceptance:
// Q4_0 for a dense head and for what was trained for it, else Q8_0. A centroid head's table stays.
void QuantiseDrafter(DrafterCheckpoint& drafter);

// Random weights, held in memory, for benchmarks and tests.
DrafterCheckpoint SyntheticDrafter(const ModelConfig& target, const DrafterGeometry& geometry,
                                   Format format, uint64_t seed);
// The published geometry of the drafter for a model of VariantConfig().
DrafterGeometry VariantDrafter(const ModelConfig& variant);

}  // namespace culet
