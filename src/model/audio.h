// From a piece of sound to soft tokens: the conformer, or the 12B's projection of raw samples.
#pragma once

#include <cstddef>
#include <span>

#include "backend/program.h"
#include "checkpoint/encoders/media.h"
#include "model/encoder_step.h"

namespace culet {

Program BuildAudioEncoder(const AudioConfig& config, const EncoderWeights& weights);

// The features are log-mel frames [frames, kAudioMelBins] for a conformer, and else the samples.
// These fail if there are none.
EncoderStepSize AudioStepSize(const AudioConfig& config, size_t feature_count);
EncoderStep AudioStep(const AudioConfig& config, std::span<const float> features);

}  // namespace culet
