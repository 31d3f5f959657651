#include "checkpoint/encoders/projector.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "checkpoint/encoders/encoder_binding.h"
#include "checkpoint/files/gguf.h"
#include "checkpoint/files/model_file.h"

namespace culet {
namespace {

// GGUF leaves some of the geometry to be seen from the tensors. `axis` 1 is the last.
int SizeFromEnd(const Gguf& gguf, std::string_view name, size_t axis, int most = kMaxEncoderWidth) {
  const StoredTensor* tensor = gguf.files.Find(name);
  if (tensor == nullptr) Fail("tensor {} is missing", name);
  const Shape& shape = tensor->shape;
  const int64_t size = axis <= shape.size() ? shape[shape.size() - axis] : 0;
  if (size < 1 || size > most)
    Fail("tensor {} has the impossible shape {}", name, ShapeText(shape));
  return static_cast<int>(size);
}

ConfigKeys KeysOf(const Gguf& gguf, const std::string& medium) {
  return gguf.keys.Under((HoldsOllamaEncoders(gguf.keys) ? "gemma4." : "clip.") + medium + ".");
}

// The ends of a projector's names for the conformer's tensors, and of Ollama's.
constexpr std::pair<std::string_view, std::string_view> kOllamaAudioNames[] = {
    {".attn_pre_norm.weight", ".ln1.weight"},
    {".attn_post_norm.weight", ".ln2.weight"},
    {".ln2.weight", ".layer_pre_norm.weight"},
    {".attn_k_rel.weight", ".linear_pos.weight"},
    {"a.input_projection.weight", "a.pre_encode.out.weight"},
    {"a.pre_encode.out.weight", "mm.a.fc.weight"},
    {"a.pre_encode.out.bias", "mm.a.fc.bias"}};

void UseOllamaName(EncoderSpec& spec) {
  std::string& name = spec.gguf_name;
  if (!name.starts_with("a.")) return;
  for (const auto& [usual, other] : kOllamaAudioNames) {
    if (!name.ends_with(usual)) continue;
    name.replace(name.size() - usual.size(), usual.size(), other);
    return;
  }
}

// Empty if the file has no such encoder. A file with one encoder may give its type once for both.
std::string TypeOf(const Gguf& gguf, const std::string& medium) {
  if (HoldsOllamaEncoders(gguf.keys)) {
    if (!KeysOf(gguf, medium).Has("block_count")) return "";
    return std::string(medium == "vision" ? kVisionProjectorTypes[0] : kAudioProjectorTypes[0]);
  }
  if (!gguf.keys.Bool("clip.has_" + medium + "_encoder", false)) return "";
  return gguf.keys.String("clip." + medium + ".projector_type",
                          gguf.keys.String("clip.projector_type", "unnamed"));
}

// Returns why the file cannot serve the model, or nothing.
std::string Mismatch(const Gguf& gguf, int text_width) {
  if (TypeOf(gguf, "vision").empty() && TypeOf(gguf, "audio").empty()) {
    return fmt::format("it is no projector, but a GGUF file of the architecture \"{}\"",
                       Excerpt(gguf.keys.String("general.architecture", "")));
  }
  for (const bool vision : {true, false}) {
    const std::string type = TypeOf(gguf, vision ? "vision" : "audio");
    if (type.empty()) continue;
    const auto& known = vision ? kVisionProjectorTypes : kAudioProjectorTypes;
    if (std::ranges::count(known, type) == 0) {
      return fmt::format("it is a projector of the type \"{}\", but Gemma 4's are {} and {}",
                         Excerpt(type), known[0], known[1]);
    }
    const int width = SizeFromEnd(
        gguf, vision ? "mm.input_projection.weight" : "mm.a.input_projection.weight", 2, kMaxWidth);
    if (width != text_width) {
      return fmt::format("it is the projector of a model {} wide, but this one is {} wide", width,
                         text_width);
    }
  }
  return "";
}

VisionConfig ReadVision(const Gguf& gguf) {
  const ConfigKeys keys = KeysOf(gguf, "vision");
  VisionConfig config = {
      .width = SizeFromEnd(gguf, "mm.input_projection.weight", 1),
      .positions = SizeFromEnd(gguf, "v.position_embd.weight", 2),
      .norm_epsilon = static_cast<float>(keys.Number("attention.layer_norm_epsilon", 1e-6))};
  if (TypeOf(gguf, "vision") == kVisionProjectorTypes[1]) {
    config.kind = VisionKind::kEmbedder;
  } else {
    config.layers = keys.Int("block_count", {1, kMaxLayers});
    config.heads = keys.Int("attention.head_count", {1, kMaxHeads});
    config.head_dim = SizeFromEnd(gguf, "v.blk.0.attn_q_norm.weight", 1, kMaxHeadDim);
    config.ffn_width = keys.Int("feed_forward_length", kEncoderWidths);
    // Ollama's packed copy of the bounds is not read, but shows that they must be there.
    config.clipped = gguf.files.Find("v.blk.0.attn_q.input_max") != nullptr ||
                     gguf.files.Find("v.clamp_data") != nullptr;
    config.standardise = gguf.files.Find("v.std_bias") != nullptr;
  }
  ValidateEncoder(config);
  return config;
}

// The stored epsilon is not read: the first files have 1e-5 by mistake.
AudioConfig ReadAudio(const Gguf& gguf) {
  if (TypeOf(gguf, "audio") == kAudioProjectorTypes[1]) {
    return {.kind = AudioKind::kRawSamples, .output_width = kAudioSamplesPerToken};
  }
  const ConfigKeys keys = KeysOf(gguf, "audio");
  const AudioConfig config = {
      .output_width = SizeFromEnd(gguf, "mm.a.input_projection.weight", 1),
      .width = keys.Int("embedding_length", kEncoderWidths),
      .layers = keys.Int("block_count", {1, kMaxLayers}),
      .heads = keys.Int("attention.head_count", {1, kMaxHeads}),
      .ffn_width = SizeFromEnd(gguf, "a.blk.0.ffn_up.weight", 2, 4 * kMaxEncoderWidth),
      .conv_channels = {SizeFromEnd(gguf, "a.conv1d.0.weight", 4),
                        SizeFromEnd(gguf, "a.conv1d.1.weight", 4)},
      .depthwise_taps = SizeFromEnd(gguf, "a.blk.0.conv_dw.weight", 1, 64),
      .clipped = gguf.files.Find("a.blk.0.attn_q.input_max") != nullptr};
  ValidateEncoder(config);
  return config;
}

}  // namespace

bool HoldsOllamaEncoders(const ConfigKeys& keys) {
  return keys.Has("gemma4.vision.block_count") || keys.Has("gemma4.audio.block_count");
}

Encoders OpenProjector(const std::filesystem::path& path, int text_width) {
  const auto gguf = std::make_shared<const Gguf>(ReadGguf(path));
  const std::string mismatch = InFile(path, [&] { return Mismatch(*gguf, text_width); });
  if (!mismatch.empty()) {
    throw ForeignProjector(fmt::format(
        "{}: {}; use the mmproj file that is published with the model", path.string(), mismatch));
  }
  Encoders encoders;
  InFile(path, [&] {
    if (!TypeOf(*gguf, "vision").empty()) encoders.vision = ReadVision(*gguf);
    if (!TypeOf(*gguf, "audio").empty()) encoders.audio = ReadAudio(*gguf);
  });
  const auto binder = [&](const auto& config) -> std::function<EncoderWeights()> {
    if (!config) return nullptr;
    return [gguf, config, text_width] {
      std::vector<EncoderSpec> specs = EncoderTensors(*config, text_width);
      if (HoldsOllamaEncoders(gguf->keys)) std::ranges::for_each(specs, UseOllamaName);
      return BindGgufEncoder(specs, gguf->path, gguf->files);
    };
  };
  encoders.bind_vision = binder(encoders.vision);
  encoders.bind_audio = binder(encoders.audio);
  encoders.absence = fmt::format(
      "its projector {} has no such encoder; every Gemma 4 sees, and E2B, E4B and 12B hear",
      path.string());
  return encoders;
}

}  // namespace culet
