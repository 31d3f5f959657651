// From a picture or a video's frame to soft tokens: the vision tower, or the 12B's embedder.
#pragma once

#include <cstdint>
#include <span>

#include "backend/program.h"
#include "checkpoint/encoders/media.h"
#include "model/encoder_step.h"

namespace culet {

Program BuildVisionEncoder(const VisionConfig& config, const EncoderWeights& weights);

// For a picture of this many pixels. Fails unless its sides are whole soft tokens, and within the
// position tables.
EncoderStepSize VisionStepSize(const VisionConfig& config, int width, int height);

// `pixels` is 8-bit RGB, [height, width, 3].
EncoderStep VisionStep(const VisionConfig& config, int width, int height,
                       std::span<const uint8_t> pixels);

}  // namespace culet
