// open_encoders MODE PATH [PROJECTOR]
// Prints a checkpoint's media as JSON; a part that fails is {"error": message}. The modes:
//   describe  DescribeCheckpoint, and so no weights
//   read      OpenCheckpoint, with each tensor's format and the sum of value[i] * cos(i)
//   bind      OpenCheckpoint, with only the number of each encoder's tensors
//   variant   synthetic encoders of the variant that PATH names, without their weights
#include <cmath>
#include <iostream>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/spelling.h"
#include "checkpoint/encoders/media.h"
#include "checkpoint/synthetic/synthetic.h"
#include "checkpoint/synthetic/synthetic_media.h"

namespace culet {
namespace {

Json ToJson(const MediaConfig& c) {
  return {{"ids", std::vector{c.begin_image, c.image_slot, c.end_image, c.video_slot, c.begin_audio,
                              c.audio_slot, c.end_audio}},
          {"budgets", std::vector{c.image_budget, c.frame_budget, c.max_frames}}};
}

Json ToJson(const VisionConfig& c) {
  return std::vector<double>{1. * c.PatchValues(), 1. * c.width,   1. * c.positions,
                             1. * c.layers,        1. * c.heads,   1. * c.head_dim,
                             1. * c.ffn_width,     1. * c.clipped, 1. * c.standardise,
                             c.rope_theta,         c.norm_epsilon};
}

Json ToJson(const AudioConfig& c) {
  return std::vector<double>{1. * c.output_width,     1. * c.width,
                             1. * c.layers,           1. * c.heads,
                             1. * c.ffn_width,        1. * c.conv_channels[0],
                             1. * c.conv_channels[1], 1. * c.depthwise_taps,
                             1. * c.clipped,          c.logit_cap,
                             c.residual_weight,       c.norm_epsilon};
}

Json ToJson(const EncoderWeights& weights) {
  Json json = {{"path", weights.path.string()}, {"clips", Json::object()}};
  for (const auto& [name, tensor] : weights.tensors) {
    double sum = 0;
    double index = 0;
    for (const float value : weights.Floats(name)) sum += value * std::cos(index++);
    json["sums"][name] = sum;
    json["formats"][name] = FormatName(tensor);
  }
  for (const auto& [name, c] : weights.clips) {
    json["clips"][name] = std::vector{c.input_min, c.input_max, c.output_min, c.output_max};
  }
  return json;
}

template <typename Part>
Json Try(const Part& (*part)(const Checkpoint&), const Checkpoint& checkpoint) {
  try {
    return ToJson(part(checkpoint));
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

Checkpoint Open(const std::string& mode, const std::string& path) {
  if (mode == "describe") return DescribeCheckpoint(path);
  if (mode != "variant") return OpenCheckpoint(path);
  Checkpoint checkpoint = {.config = VariantConfig(path)};
  AddSyntheticMedia(checkpoint, VariantMedia(path), Format::kBf16, 0);
  return checkpoint;
}

Json Report(const std::vector<std::string>& words) {
  Checkpoint checkpoint = Open(words.at(0), words.at(1));
  if (words.size() > 2) UseProjector(checkpoint, words[2]);
  Json json = {{"config", Try(MediaConfigOf, checkpoint)},
               {"vision", Try(VisionConfigOf, checkpoint)},
               {"audio", Try(AudioConfigOf, checkpoint)}};
  if (words[0] == "read") {
    json["vision_weights"] = Try(VisionWeightsOf, checkpoint);
    json["audio_weights"] = Try(AudioWeightsOf, checkpoint);
  } else if (words[0] == "bind") {
    json["tensors"] = std::vector{VisionWeightsOf(checkpoint).tensors.size(),
                                  AudioWeightsOf(checkpoint).tensors.size()};
  }
  return json;
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) {
  culet::SetSpeller(culet::SpellAsFlag);
  try {
    std::cout << culet::DumpJson(culet::Report({argv + 1, argv + argc})) << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
