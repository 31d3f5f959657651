#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "checkpoint/encoders/encoder_table.h"
#include "checkpoint/encoders/projector.h"
#include "checkpoint/files/rearrange.h"
#include "checkpoint/write/gguf_writer.h"
#include "checkpoint/write/write_gguf.h"

namespace culet {
namespace {

// Linears keep their format. All else is small and becomes F32, which llama.cpp needs of it.
PlannedTensor Plan(const EncoderSpec& spec, const EncoderWeights& weights) {
  using enum EncoderRole;
  OwnedTensor tensor;
  if (spec.role == kLinear || spec.role == kClippable) {
    tensor = {weights.Get(spec.name)};
    if (tensor.view.format >= Format::kMlxAffine) tensor = DecodedCopy(tensor.view);
  } else if (spec.role == kPositions) {
    std::vector<float> values = weights.Floats("position_x");
    const std::vector<float> rest = weights.Floats("position_y");
    values.insert(values.end(), rest.begin(), rest.end());
    tensor = OwnedFloats(std::move(values), spec.rows);
  } else {
    tensor = DecodedCopy(weights.Get(spec.name));
    if (spec.role == kPatch) tensor = TransposeEachRow(tensor.view, spec.cols / 3);
    if (spec.role == kConvolution) tensor = TransposeEachRow(tensor.view, kConvolutionTaps);
  }
  return {spec.gguf_name, spec.gguf_shape, {tensor.view}, tensor.storage};
}

void PlanEncoder(const std::vector<EncoderSpec>& specs, const EncoderWeights& weights,
                 std::vector<PlannedTensor>& tensors) {
  for (const EncoderSpec& spec : specs) {
    tensors.push_back(Plan(spec, weights));
    if (!spec.clipped) continue;
    for (const auto& [suffix, field] : kClipSuffixes) {
      tensors.push_back(PlanVector(WithoutSuffix(spec.gguf_name) + std::string(suffix),
                                   {weights.Clip(spec.name).*field}));
    }
  }
}

template <typename Config>
void AddSizes(const std::string& medium, const Config& config, int width, int text_width,
              GgufHeader& header) {
  const std::string at = "clip." + medium + ".";
  header.AddBool("clip.has_" + medium + "_encoder", true);
  header.AddU32(at + "projection_dim", text_width);
  header.AddU32(at + "embedding_length", width);
  header.AddU32(at + "feed_forward_length", config.ffn_width);
  header.AddU32(at + "block_count", config.layers);
  header.AddU32(at + "attention.head_count", config.heads);
  header.AddF32(at + "attention.layer_norm_epsilon", config.norm_epsilon);
}

void AddKeys(const VisionConfig& config, int text_width, GgufHeader& header) {
  AddSizes("vision", config, config.width, text_width, header);
  header.AddString("clip.vision.projector_type",
                   kVisionProjectorTypes[static_cast<int>(config.kind)]);
  header.AddU32("clip.vision.image_size", 224);  // Required, but of no effect.
  header.AddU32("clip.vision.patch_size", kVisionPatchSide);
  header.AddList("clip.vision.image_mean", std::vector<float>{0, 0, 0});
  header.AddList("clip.vision.image_std", std::vector<float>{1, 1, 1});
  header.AddBool("clip.use_gelu", true);
}

void AddKeys(const AudioConfig& config, int text_width, GgufHeader& header) {
  const bool raw = config.kind == AudioKind::kRawSamples;
  AddSizes("audio", config, raw ? config.output_width : config.width, text_width, header);
  header.AddString("clip.audio.projector_type",
                   kAudioProjectorTypes[static_cast<int>(config.kind)]);
  header.AddU32("clip.audio.num_mel_bins", kAudioMelBins);
}

}  // namespace

bool PrepareProjector(const Checkpoint& checkpoint) {
  if (CanSee(checkpoint)) {
    if (VisionConfigOf(checkpoint).rope_theta != VisionConfig{}.rope_theta) {
      Fail("GGUF has no key for its vision tower's unusual rope base");
    }
    VisionWeightsOf(checkpoint);
  }
  if (CanHear(checkpoint)) {
    const AudioConfig& audio = AudioConfigOf(checkpoint);
    const AudioConfig usual;
    if (audio.logit_cap != usual.logit_cap || audio.residual_weight != usual.residual_weight ||
        audio.norm_epsilon != usual.norm_epsilon) {
      Fail("GGUF has no keys for its audio encoder's unusual cap, residual weight or epsilon");
    }
    AudioWeightsOf(checkpoint);
  }
  return CanSee(checkpoint) || CanHear(checkpoint);
}

std::vector<WrittenTensor> WriteProjector(const Checkpoint& checkpoint,
                                          const std::filesystem::path& path, ThreadPool& pool,
                                          const WriteProgress& progress) {
  if (!PrepareProjector(checkpoint)) Fail("{} has no encoders", checkpoint.path.string());
  GgufHeader header;
  header.AddString("general.architecture", "clip");
  header.AddString("general.type", "mmproj");
  std::vector<PlannedTensor> tensors;
  std::vector<std::filesystem::path> sources = checkpoint.weight_files;
  const auto add = [&](const auto& config, const EncoderWeights& weights) {
    AddKeys(config, checkpoint.config.hidden, header);
    PlanEncoder(EncoderTensors(config, checkpoint.config.hidden), weights, tensors);
    sources.push_back(weights.path);
  };
  if (CanSee(checkpoint)) add(VisionConfigOf(checkpoint), VisionWeightsOf(checkpoint));
  if (CanHear(checkpoint)) add(AudioConfigOf(checkpoint), AudioWeightsOf(checkpoint));
  AddFileType(tensors.back().parts.front().format, header);
  return WriteGgufFile(std::move(header), tensors, path, sources, pool, progress);
}

}  // namespace culet
