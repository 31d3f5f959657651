#include "checkpoint/synthetic/synthetic.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <random>

#include "base/error.h"
#include "checkpoint/tensors/tensor_table.h"
#include "tensor/random_tensor.h"

namespace culet {
namespace {

struct Variant {
  std::string_view name;
  std::string_view model_type = "gemma4";
  int layers = 0;
  int global_period = 6;
  int hidden = 0;
  int ffn_width = 0;
  int heads = 0;
  int sliding_kv_heads = 0;
  int global_kv_heads = 0;
  int shared_layers = 0;  // Only the small variants share, and only they have per-layer embeddings.
  bool double_wide = false;
  bool experts = false;
};

constexpr Variant kVariants[] = {
    // name, model_type, layers, period, hidden, FFN, heads, KV heads (2), shared, wide, experts
    {"E2B", "gemma4", 35, 5, 1536, 6144, 8, 1, 1, 20, true, false},
    {"E4B", "gemma4", 42, 6, 2560, 10240, 8, 2, 2, 18, false, false},
    {"12B", "gemma4_unified", 48, 6, 3840, 15360, 16, 8, 1, 0, false, false},
    {"26B-A4B", "gemma4", 30, 6, 2816, 2112, 16, 8, 2, 0, false, true},
    {"31B", "gemma4", 60, 6, 5376, 21504, 32, 16, 4, 0, false, false},
};

const Variant& FindVariant(std::string_view name) {
  const auto upper = [](unsigned char letter) { return std::toupper(letter); };
  for (const Variant& variant : kVariants) {
    if (std::ranges::equal(name, variant.name, {}, upper)) return variant;
  }
  FailWrongCall("unknown variant \"{}\": expected E2B, E4B, 12B, 26B-A4B or 31B", name);
}

LayerConfig VariantLayer(const Variant& variant, int index) {
  const bool sliding = (index + 1) % variant.global_period != 0;
  const bool wide = variant.double_wide && index >= variant.layers - variant.shared_layers;
  return {.sliding = sliding,
          .head_dim = sliding ? 256 : 512,
          .kv_heads = sliding ? variant.sliding_kv_heads : variant.global_kv_heads,
          .ffn_width = variant.ffn_width * (wide ? 2 : 1),
          .k_equals_v = !sliding && variant.shared_layers == 0,
          .rope = sliding ? RopeConfig{1e4, 128} : RopeConfig{1e6, 64}};
}

OwnedTensor RandomMatrix(const TensorSpec& spec, Format format, uint64_t seed) {
  const MlxGroups mlx = {.bits = 4, .group = 64};
  const int block = format == Format::kMlxAffine ? mlx.group : BlockElements(format);
  return RandomTensor(spec.cols % block == 0 ? format : Format::kF32, spec.rows, spec.cols,
                      1 / std::sqrt(static_cast<float>(spec.cols)), seed, mlx);
}

float TypicalValue(const TensorSpec& spec, const ModelConfig& config) {
  if (spec.name.ends_with("layer_scalar")) return 0.7F;
  if (spec.name.ends_with("k_norm")) {  // Gives attention scores a deviation of about 2.
    return 2 / (config.score_scale * std::sqrt(static_cast<float>(spec.cols)));
  }
  return 1;
}

OwnedTensor RandomVector(int64_t size, float typical, std::mt19937_64& random) {
  auto values = std::make_shared<std::vector<float>>(size);
  for (float& value : *values) {
    value = typical * (0.75F + static_cast<float>(random() >> 40) * 0x1p-25F);
  }
  return {{Format::kF32, 1, size, reinterpret_cast<const std::byte*>(values->data())}, values};
}

}  // namespace

Checkpoint SyntheticCheckpoint(const ModelConfig& config, Format matrices, Format embeddings,
                               uint64_t seed) {
  Checkpoint checkpoint = {.path = "synthetic", .container = "synthetic", .config = config};
  const auto add = [&](const std::string& name, OwnedTensor tensor) {
    checkpoint.tensors.emplace(name, tensor.view);
    checkpoint.storage.push_back(std::move(tensor.storage));
  };
  std::mt19937_64 random(seed);
  for (const TensorSpec& spec : ExpectedTensors(config)) {
    if (spec.IsVector()) {
      add(spec.name, RandomVector(spec.cols, TypicalValue(spec, config), random));
    } else if (spec.role == TensorRole::kExperts) {
      for (int expert = 0; expert < config.experts; ++expert) {
        add(spec.ExpertName(expert), RandomMatrix(spec, matrices, random()));
      }
    } else if (!spec.optional) {
      const Format format = spec.role == TensorRole::kTable ? embeddings : matrices;
      add(spec.name, RandomMatrix(spec, format, random()));
    }
  }
  checkpoint.config.embedding_scale =
      EmbeddingScale(config.hidden, checkpoint.Get("embed_tokens").format == Format::kF32);
  return checkpoint;
}

ModelConfig VariantConfig(std::string_view name) {
  const Variant& variant = FindVariant(name);
  const bool small = variant.shared_layers > 0;
  constexpr int kVocabSize = 262144;
  ModelConfig config = {.model_type = std::string(variant.model_type),
                        .vocab_size = kVocabSize,
                        .hidden = variant.hidden,
                        .heads = variant.heads,
                        .window = small ? 512 : 1024,
                        .max_positions = small ? 131072 : 262144,
                        .logit_softcap = 30,
                        .embedding_scale = EmbeddingScale(variant.hidden, false),
                        .bidirectional_images = !small,
                        .per_layer_width = small ? 256 : 0,
                        .per_layer_vocab_size = small ? kVocabSize : 0,
                        .experts = variant.experts ? 128 : 0,
                        .active_experts = variant.experts ? 8 : 0,
                        .expert_width = variant.experts ? 704 : 0};
  for (int index = 0; index < variant.layers; ++index) {
    config.layers.push_back(VariantLayer(variant, index));
  }
  ShareKeysAndValues(config, variant.shared_layers);
  return config;
}

}  // namespace culet
