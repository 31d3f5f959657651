// Encoders with random weights, for measuring speed and for tests.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "checkpoint/checkpoint.h"
#include "checkpoint/media_config.h"

namespace culet {

struct MediaGeometry {
  MediaConfig config;
  std::optional<VisionConfig> vision;
  std::optional<AudioConfig> audio;
};

// The published encoders of a variant that VariantConfig() knows.
MediaGeometry VariantMedia(std::string_view name);

// Gives `checkpoint` these encoders, whose weights are made when they are first asked for.
// `matrices` is the format of the linears, except that rows which are not whole blocks are BF16.
// Clip bounds cut about one value in a hundred.
void AddSyntheticMedia(Checkpoint& checkpoint, const MediaGeometry& geometry, Format matrices,
                       uint64_t seed);

}  // namespace culet
