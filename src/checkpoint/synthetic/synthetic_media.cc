#include "checkpoint/synthetic/synthetic_media.h"

#include <cmath>
#include <memory>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "checkpoint/encoders/encoder_binding.h"
#include "checkpoint/encoders/media_source.h"
#include "checkpoint/files/rearrange.h"
#include "checkpoint/synthetic/synthetic.h"
#include "tensor/random_tensor.h"

namespace culet {
namespace {

constexpr float kClipBound = 2.6F;  // In deviations of a linear's usual input and output.

OwnedTensor RandomVector(const EncoderSpec& spec, std::mt19937_64& random) {
  const bool is_bias = spec.name.ends_with("bias");
  // A key's gain gives attention scores a deviation of about 2.
  const float typical =
      spec.name.ends_with("k_norm") ? 2 / std::sqrt(static_cast<float>(spec.cols)) : 1;
  std::vector<float> values(spec.cols);
  for (float& value : values) {
    const float offset = static_cast<float>(random() >> 40) * 0x1p-25F - 0.25F;
    value = is_bias ? offset : typical * (1 + offset);
  }
  return OwnedFloats(std::move(values));
}

OwnedTensor RandomMatrix(const EncoderSpec& spec, Format format, uint64_t seed) {
  using enum EncoderRole;
  const MlxGroups mlx = {.bits = 4, .group = 64};
  const int block = format == Format::kMlxAffine ? mlx.group : BlockElements(format);
  const bool is_linear = spec.role == kLinear || spec.role == kClippable || spec.role == kPatch;
  if (!IsFloat(format) && (!is_linear || spec.cols % block != 0)) format = Format::kBf16;
  const float deviation =
      spec.role == kPositions ? 0.5F : 1 / std::sqrt(static_cast<float>(spec.cols));
  return RandomTensor(format, spec.rows, spec.cols, deviation, seed, mlx);
}

EncoderWeights RandomEncoder(std::span<const EncoderSpec> specs, Format matrices, uint64_t seed) {
  EncoderWeights weights = {.path = "synthetic"};
  std::mt19937_64 random(seed);
  for (const EncoderSpec& spec : specs) {
    KeepEncoderTensor(
        spec, spec.rows == 1 ? RandomVector(spec, random) : RandomMatrix(spec, matrices, random()),
        weights);
    if (spec.clipped) weights.clips[spec.name] = {-kClipBound, kClipBound, -kClipBound, kClipBound};
  }
  return weights;
}

}  // namespace

MediaGeometry VariantMedia(std::string_view name) {
  const ModelConfig text = VariantConfig(name);
  if (text.model_type == "gemma4_unified") {
    return {.vision = VisionConfig{.kind = VisionKind::kEmbedder, .width = 3840, .positions = 1120},
            .audio =
                AudioConfig{.kind = AudioKind::kRawSamples, .output_width = kAudioSamplesPerToken}};
  }
  if (text.per_layer_width == 0) {
    return {.vision = VisionConfig{.width = 1152,
                                   .positions = 10240,
                                   .layers = 27,
                                   .heads = 16,
                                   .head_dim = 72,
                                   .ffn_width = 4304,
                                   .standardise = true}};
  }
  return {.vision = VisionConfig{.width = 768,
                                 .positions = 10240,
                                 .layers = 16,
                                 .heads = 12,
                                 .head_dim = 64,
                                 .ffn_width = 3072,
                                 .clipped = true},
          .audio = AudioConfig{.output_width = 1536,
                               .width = 1024,
                               .layers = 12,
                               .heads = 8,
                               .ffn_width = 4096,
                               .conv_channels = {128, 32},
                               .clipped = true}};
}

void AddSyntheticMedia(Checkpoint& checkpoint, const MediaGeometry& geometry, Format matrices,
                       uint64_t seed) {
  const int hidden = checkpoint.config.hidden;
  Encoders encoders = {
      .vision = geometry.vision,
      .audio = geometry.audio,
      .bind_vision =
          [=] { return RandomEncoder(EncoderTensors(*geometry.vision, hidden), matrices, seed); },
      .bind_audio =
          [=] { return RandomEncoder(EncoderTensors(*geometry.audio, hidden), matrices, ~seed); }};
  checkpoint.media = std::make_shared<MediaSource>(
      MediaSource::Readers{.config = [geometry] { return geometry.config; },
                           .encoders = [encoders](const auto&) { return encoders; }});
}

}  // namespace culet
