#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/files/gguf_format.h"
#include "checkpoint/open/config_readers.h"
#include "checkpoint/write/gguf_keys.h"

namespace culet {
namespace {

constexpr int kGemma3Period = 6;  // What readers take a file with no pattern to have.
constexpr float kStoppedPair = 1e30F;

// The first layer of a kind, or of the other kind if there is none.
const LayerConfig& LayerOfKind(const ModelConfig& config, bool sliding) {
  const auto found = std::ranges::find(config.layers, sliding, &LayerConfig::sliding);
  return found != config.layers.end() ? *found : config.layers.front();
}

void RequireDescribableLayers(const Checkpoint& checkpoint) {
  const ModelConfig& config = checkpoint.config;
  const bool gemma3 = config.family == Family::kGemma3;
  for (size_t index = 0; index < config.layers.size(); ++index) {
    const LayerConfig& layer = config.layers[index];
    const LayerConfig& like = LayerOfKind(config, layer.sliding);
    const bool is_alike = layer.head_dim == like.head_dim && layer.rope == like.rope;
    const bool turns_fully = layer.rope.rotated_pairs == layer.head_dim / 2;
    if (!is_alike || (!turns_fully && (layer.sliding || gemma3)) ||
        (layer.sliding && layer.rope.position_divisor != 1)) {
      Fail(
          "{}: GGUF has no keys for the head size and rope of layer {}; run the model from its "
          "folder, with {}",
          checkpoint.path.string(), index, Spell("quantize"));
    }
  }
}

// One number if all layers agree.
void AddPerLayer(const ModelConfig& config, int LayerConfig::* field, const std::string& key,
                 GgufHeader& header) {
  std::vector<int32_t> values;
  values.reserve(config.layers.size());
  for (const LayerConfig& layer : config.layers) values.push_back(layer.*field);
  if (std::ranges::count(values, values.front()) == std::ssize(values)) {
    header.AddU32(key, values.front());
  } else {
    header.AddList(key, values);
  }
}

void AddSlidingPattern(const ModelConfig& config, const std::string& at, GgufHeader& header) {
  std::vector<bool> sliding;
  bool goes_without_saying = config.family == Family::kGemma3;
  for (const LayerConfig& layer : config.layers) {
    sliding.push_back(layer.sliding);
    if (layer.sliding != (sliding.size() % kGemma3Period != 0)) goes_without_saying = false;
  }
  if (!goes_without_saying) header.AddList(at + "attention.sliding_window_pattern", sliding);
}

void AddHeadSize(int head_dim, const std::string& at, const char* suffix, GgufHeader& header) {
  for (const char* key :
       {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    header.AddU32(at + key + suffix, head_dim);
  }
}

void AddAttention(const ModelConfig& config, const std::string& at, GgufHeader& header) {
  const LayerConfig& global = LayerOfKind(config, false);
  header.AddU32(at + "attention.head_count", config.heads);
  AddPerLayer(config, &LayerConfig::kv_heads, at + "attention.head_count_kv", header);
  AddHeadSize(global.head_dim, at, "", header);
  header.AddU32(at + "attention.sliding_window", config.window);
  AddSlidingPattern(config, at, header);
  header.AddF32(at + "rope.freq_base", static_cast<float>(global.rope.theta));
  header.AddF32(at + "rope.freq_base_swa",
                static_cast<float>(LayerOfKind(config, true).rope.theta));
  if (global.rope.position_divisor != 1) {
    header.AddString(at + "rope.scaling.type", "linear");
    header.AddF32(at + "rope.scaling.factor", static_cast<float>(global.rope.position_divisor));
  }
}

void AddGemma4Extras(const ModelConfig& config, const std::string& at, GgufHeader& header) {
  AddHeadSize(LayerOfKind(config, true).head_dim, at, "_swa", header);
  header.AddU32(at + "attention.shared_kv_layers",
                config.layers.size() - config.first_shared_layer);
  header.AddU32(at + "embedding_length_per_layer_input", config.per_layer_width);
  if (config.bidirectional_images != (config.per_layer_width == 0)) {
    header.AddBool(gguf_format::kBidirectionalImages, config.bidirectional_images);
  }
  if (config.experts == 0) return;
  header.AddU32(at + "expert_count", config.experts);
  header.AddU32(at + "expert_used_count", config.active_experts);
  header.AddU32(at + "expert_feed_forward_length", config.expert_width);
}

}  // namespace

void AddModelKeys(const Checkpoint& checkpoint, GgufHeader& header) {
  RequireDescribableLayers(checkpoint);
  const ModelConfig& config = checkpoint.config;
  const std::string architecture = config.family == Family::kGemma3 ? "gemma3" : "gemma4";
  const std::string at = architecture + ".";
  header.AddString("general.architecture", architecture);
  header.AddString("general.type", "model");
  header.AddU32(at + "block_count", config.layers.size());
  header.AddU32(at + "context_length", config.max_positions);
  header.AddU32(at + "embedding_length", config.hidden);
  header.AddU32(at + "vocab_size", config.vocab_size);
  AddPerLayer(config, &LayerConfig::ffn_width, at + "feed_forward_length", header);
  header.AddF32(at + "attention.layer_norm_rms_epsilon", config.norm_epsilon);
  if (config.logit_softcap != 0)
    header.AddF32(at + "final_logit_softcapping", config.logit_softcap);
  AddAttention(config, at, header);
  if (config.family == Family::kGemma4) {
    AddGemma4Extras(config, at, header);
  } else if (config.score_scale != UsualGemma3ScoreScale(config)) {
    header.AddF32(at + "attention.scale", config.score_scale);
    Warn("{} has an unusual query_pre_attn_scalar, which Culet keeps but llama.cpp will not use",
         checkpoint.path.string());
  }
  const bool is_f32 = checkpoint.Get("embed_tokens").format == Format::kF32;
  if (config.embedding_scale != EmbeddingScale(config.hidden, is_f32)) {
    header.AddBool(gguf_format::kEmbeddingWasF32, true);
  }
}

std::vector<float> RopeDivisors(const ModelConfig& config) {
  const LayerConfig& global = LayerOfKind(config, false);
  std::vector<float> divisors(global.head_dim / 2, kStoppedPair);
  std::fill_n(divisors.begin(), global.rope.rotated_pairs, 1.0F);
  return divisors;
}

}  // namespace culet
