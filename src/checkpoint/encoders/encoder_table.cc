#include "checkpoint/encoders/encoder_table.h"

#include "base/format.h"

namespace culet {
namespace {

using enum EncoderRole;

class EncoderTableBuilder {
 public:
  explicit EncoderTableBuilder(bool clipped) : clipped_(clipped) {}

  // Sets what the names that follow start with: ours, a folder's and GGUF's.
  void Enter(std::string ours, std::string folder, std::string gguf) {
    prefix_ = std::move(ours);
    folder_prefix_ = std::move(folder);
    gguf_prefix_ = std::move(gguf);
  }

  EncoderSpec& Add(EncoderRole role, const std::string& name, const std::string& gguf_name,
                   int64_t rows, int64_t cols, const char* suffix = ".weight") {
    const bool is_bias = std::string_view(suffix) == ".bias";
    return specs_.emplace_back(EncoderSpec{
        .role = role,
        .name = prefix_ + name + (is_bias ? suffix : ""),
        .folder_name = folder_prefix_ + name + (role == kClippable ? ".linear" : "") + suffix,
        .gguf_name = gguf_prefix_ + gguf_name + suffix,
        .rows = rows,
        .cols = cols,
        .gguf_shape = rows == 1 ? Shape{cols} : Shape{rows, cols},
        .clipped = role == kClippable && clipped_});
  }

  void AddGain(const std::string& name, const std::string& gguf_name, int64_t size) {
    Add(kVector, name, gguf_name, 1, size);
  }

  void AddLayerNorm(EncoderRole role, const char* name, const char* gguf_name, int64_t size) {
    for (const char* suffix : {".weight", ".bias"}) Add(role, name, gguf_name, 1, size, suffix);
  }

  void AddPositions(const VisionConfig& config, const char* folder_name) {
    EncoderSpec& spec =
        Add(kPositions, "position", "position_embd", 2 * int64_t{config.positions}, config.width);
    spec.folder_name = folder_prefix_ + folder_name;
    spec.gguf_shape = {2, config.positions, config.width};
  }

  std::vector<EncoderSpec> Take() { return std::move(specs_); }

 private:
  bool clipped_;
  std::vector<EncoderSpec> specs_;
  std::string prefix_;
  std::string folder_prefix_;
  std::string gguf_prefix_;
};

void AddVisionLayer(const VisionConfig& config, int index, EncoderTableBuilder& table) {
  const int width = config.width;
  const int64_t all_heads = int64_t{config.heads} * config.head_dim;
  table.Enter(fmt::format("layers.{}.", index),
              fmt::format("vision_tower.encoder.layers.{}.", index),
              fmt::format("v.blk.{}.", index));
  table.AddGain("input_layernorm", "ln1", width);
  table.Add(kClippable, "self_attn.q_proj", "attn_q", all_heads, width);
  table.Add(kClippable, "self_attn.k_proj", "attn_k", all_heads, width);
  table.Add(kClippable, "self_attn.v_proj", "attn_v", all_heads, width);
  table.AddGain("self_attn.q_norm", "attn_q_norm", config.head_dim);
  table.AddGain("self_attn.k_norm", "attn_k_norm", config.head_dim);
  table.Add(kClippable, "self_attn.o_proj", "attn_out", width, all_heads);
  table.AddGain("post_attention_layernorm", "attn_post_norm", width);
  table.AddGain("pre_feedforward_layernorm", "ln2", width);
  table.Add(kClippable, "mlp.gate_proj", "ffn_gate", config.ffn_width, width);
  table.Add(kClippable, "mlp.up_proj", "ffn_up", config.ffn_width, width);
  table.Add(kClippable, "mlp.down_proj", "ffn_down", width, config.ffn_width);
  table.AddGain("post_feedforward_layernorm", "ffn_post_norm", width);
}

void AddVisionTower(const VisionConfig& config, EncoderTableBuilder& table) {
  table.Enter("", "vision_tower.patch_embedder.", "v.");
  EncoderSpec& patches =
      table.Add(kPatch, "input_proj", "patch_embd", config.width, config.PatchValues());
  patches.gguf_shape = {config.width, 3, kVisionPatchSide, kVisionPatchSide};
  table.AddPositions(config, "position_embedding_table");
  for (int index = 0; index < config.layers; ++index) AddVisionLayer(config, index, table);
  if (!config.standardise) return;
  table.Enter("", "vision_tower.", "v.");
  for (const char* name : {"std_bias", "std_scale"}) {
    table.Add(kVector, name, name, 1, config.width, "");
  }
}

void AddImageEmbedder(const VisionConfig& config, EncoderTableBuilder& table) {
  table.Enter("", "vision_embedder.", "v.");
  table.AddLayerNorm(kPatch, "patch_ln1", "patch_norm.1", config.PatchValues());
  table.Add(kPatch, "patch_dense", "patch_embd", config.width, config.PatchValues());
  table.Add(kVector, "patch_dense", "patch_embd", 1, config.width, ".bias");
  table.AddLayerNorm(kVector, "patch_ln2", "patch_norm.2", config.width);
  table.AddPositions(config, "pos_embedding");
  table.AddLayerNorm(kVector, "pos_norm", "patch_norm.3", config.width);
}

void AddSubsampling(const AudioConfig& config, EncoderTableBuilder& table) {
  constexpr std::string_view kFolder = "audio_tower.subsample_conv_projection.";
  int64_t inputs = 1;
  for (int index = 0; index < 2; ++index) {
    const int64_t outputs = config.conv_channels[index];
    table.Enter(fmt::format("subsample.{}.", index), fmt::format("{}layer{}.", kFolder, index),
                fmt::format("a.conv1d.{}", index));
    EncoderSpec& conv = table.Add(kConvolution, "conv", "", outputs, kConvolutionTaps * inputs);
    conv.gguf_shape = {outputs, inputs, 3, 3};
    table.AddGain("norm", ".norm", outputs);
    inputs = outputs;
  }
  table.Enter("", "", "a.");
  EncoderSpec& projection = table.Add(kLinear, "input_proj", "input_projection", config.width,
                                      kAudioMelBins / 4 * inputs);
  projection.folder_name = fmt::format("{}input_proj_linear.weight", kFolder);
}

void AddFeedForward(const AudioConfig& config, const std::string& at, const std::string& gguf_end,
                    EncoderTableBuilder& table) {
  table.AddGain(at + "pre_layer_norm", "ffn_norm" + gguf_end, config.width);
  table.Add(kClippable, at + "ffw_layer_1", "ffn_up" + gguf_end, config.ffn_width, config.width);
  table.Add(kClippable, at + "ffw_layer_2", "ffn_down" + gguf_end, config.width, config.ffn_width);
  table.AddGain(at + "post_layer_norm", "ffn_post_norm" + gguf_end, config.width);
}

void AddConformerLayer(const AudioConfig& config, int index, EncoderTableBuilder& table) {
  const int64_t width = config.width;
  const std::string folder = fmt::format("audio_tower.layers.{}.", index);
  table.Enter(fmt::format("layers.{}.", index), folder, fmt::format("a.blk.{}.", index));
  AddFeedForward(config, "feed_forward1.", "", table);

  table.AddGain("norm_pre_attn", "attn_pre_norm", width);
  table.Add(kClippable, "self_attn.q_proj", "attn_q", width, width);
  table.Add(kClippable, "self_attn.k_proj", "attn_k", width, width);
  table.Add(kClippable, "self_attn.v_proj", "attn_v", width, width);
  table.Add(kLinear, "self_attn.relative_k_proj", "attn_k_rel", width, width);
  EncoderSpec& scale =
      table.Add(kSoftplus, "self_attn.softplus_scale", "per_dim_scale", 1, width / config.heads);
  scale.folder_name = folder + "self_attn.per_dim_scale";
  table.Add(kClippable, "self_attn.post", "attn_out", width, width);
  table.AddGain("norm_post_attn", "attn_post_norm", width);

  // GGUF's names for these two norms are crossed.
  table.AddGain("lconv1d.pre_layer_norm", "conv_norm", width);
  table.AddGain("lconv1d.conv_norm", "norm_conv", width);
  table.Add(kClippable, "lconv1d.linear_start", "conv_pw1", 2 * width, width);
  table.Add(kDepthwise, "lconv1d.depthwise_conv1d", "conv_dw", width, config.depthwise_taps);
  table.Add(kClippable, "lconv1d.linear_end", "conv_pw2", width, width);

  AddFeedForward(config, "feed_forward2.", "_1", table);
  table.AddGain("norm_out", "ln2", width);
}

}  // namespace

std::string WithoutSuffix(std::string_view name) {
  return std::string(name.substr(0, name.rfind('.')));
}

std::vector<EncoderSpec> EncoderTensors(const VisionConfig& config, int text_width) {
  EncoderTableBuilder table(config.clipped);
  if (config.kind == VisionKind::kTower) {
    AddVisionTower(config, table);
  } else {
    AddImageEmbedder(config, table);
  }
  table.Enter("", "embed_vision.", "mm.");
  table.Add(kLinear, "embedding_projection", "input_projection", text_width, config.width);
  return table.Take();
}

std::vector<EncoderSpec> EncoderTensors(const AudioConfig& config, int text_width) {
  EncoderTableBuilder table(config.clipped);
  if (config.kind == AudioKind::kConformer) {
    AddSubsampling(config, table);
    for (int index = 0; index < config.layers; ++index) AddConformerLayer(config, index, table);
    table.Enter("", "audio_tower.", "a.");
    table.Add(kLinear, "output_proj", "pre_encode.out", config.output_width, config.width);
    table.Add(kVector, "output_proj", "pre_encode.out", 1, config.output_width, ".bias");
  }
  table.Enter("", "embed_audio.", "mm.a.");
  table.Add(kLinear, "embedding_projection", "input_projection", text_width, config.output_width);
  return table.Take();
}

}  // namespace culet
