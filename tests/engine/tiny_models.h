// Small random models, and ways to read their logits.
#pragma once

#include <cstdint>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "checkpoint/synthetic/synthetic.h"
#include "checkpoint/synthetic/synthetic_media.h"
#include "engine/engine.h"

namespace culet {

inline constexpr int kWindow = 80;
inline constexpr int kVocabulary = 96;
inline constexpr int kLayers = 6;

enum class Shape : uint8_t { kPerLayerEmbeddings, kKEqualsV, kExperts };

inline ModelConfig TinyConfig(Shape shape) {
  ModelConfig config;
  config.vocab_size = kVocabulary;
  config.hidden = 64;
  config.heads = 4;
  config.window = kWindow;
  config.max_positions = 4096;
  config.logit_softcap = 30;
  config.embedding_scale = 8;
  config.first_shared_layer = kLayers;
  if (shape == Shape::kPerLayerEmbeddings) {
    config.first_shared_layer = 3;
    config.per_layer_width = 32;
    config.per_layer_vocab_size = kVocabulary;
  } else if (shape == Shape::kExperts) {
    config.experts = 4;
    config.active_experts = 2;
    config.expert_width = 32;
  }
  for (int layer = 0; layer < kLayers; ++layer) {
    const bool sliding = layer % 3 != 2;
    const bool shared = layer >= config.first_shared_layer;
    config.layers.push_back({
        .sliding = sliding,
        .head_dim = sliding ? 16 : 32,
        .kv_heads = sliding ? 2 : 1,
        .ffn_width = 96,
        .kv_source = !shared ? layer : (sliding ? 1 : 2),
        .k_equals_v = !sliding && shape != Shape::kPerLayerEmbeddings,
        .rope = sliding ? RopeConfig{1e4, 8} : RopeConfig{1e6, 4},
    });
  }
  return config;
}

inline std::shared_ptr<Checkpoint> TinyModel(Shape shape = Shape::kPerLayerEmbeddings) {
  return std::make_shared<Checkpoint>(
      SyntheticCheckpoint(TinyConfig(shape), Format::kQ4_0, Format::kF32, 1));
}

// It sees through an embedder, and a picture's slots see each other, as on the 12B.
inline std::shared_ptr<Checkpoint> TinySeeingModel(int window = kWindow) {
  ModelConfig config = TinyConfig(Shape::kKEqualsV);
  config.window = window;
  config.bidirectional_images = true;
  auto model =
      std::make_shared<Checkpoint>(SyntheticCheckpoint(config, Format::kQ4_0, Format::kF32, 1));
  const VisionConfig vision = {.kind = VisionKind::kEmbedder, .width = 32, .positions = 128};
  const MediaConfig ids = {0, 0, 0, 0, 0, 0, 0};
  AddSyntheticMedia(*model, {.config = ids, .vision = vision}, Format::kF32, 1);
  return model;
}

// One line of `tokens` patches.
inline std::shared_ptr<const MediaInput> TinyPicture(int tokens, uint8_t seed) {
  Image image = {.width = 48 * tokens, .height = 48};
  image.pixels.resize(size_t{3} * image.width * image.height);
  for (size_t i = 0; i < image.pixels.size(); i += 97)
    image.pixels[i] = static_cast<uint8_t>(seed + i * i);
  return MakeImageInput(MediaKind::kImage, std::move(image), tokens);
}

inline void AppendPicture(Request& request, const std::shared_ptr<const MediaInput>& picture) {
  request.media.push_back({static_cast<int>(request.prompt.size()), picture});
  request.prompt.resize(request.prompt.size() + picture->tokens);
}

// Options whose budget holds exactly `tokens`, a multiple of the page size.
inline EngineOptions WithRoomFor(int tokens, EngineOptions options = {.threads = 1, .chunk = 32}) {
  options.context = tokens;
  const Footprint needs = EstimateFootprint(*TinyModel(), options);
  options.context = 0;
  options.memory_bytes =
      needs.weight_bytes + needs.scratch_bytes + needs.sliding_kv_bytes + needs.global_kv_bytes;
  return options;
}

// Never the last id, which is free for a test's own use.
inline std::vector<TokenId> RandomTokens(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % (kVocabulary - 1));
  return tokens;
}

// Hot enough that the output varies, and with log-probabilities that show any changed bit.
inline Request Sampled(std::vector<TokenId> prompt, int max_tokens) {
  return {.prompt = std::move(prompt),
          .sampling = {.temperature = 8, .top_k = 0, .top_p = 1, .seed = 5},
          .max_tokens = max_tokens,
          .ignore_eos = true,
          .logprobs = true};
}

inline auto Outcome(const Reply& reply) { return std::pair(reply.tokens, reply.logprobs); }

}  // namespace culet
