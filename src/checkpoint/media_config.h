// How a model takes images, video and audio: the same whichever container it came from.
#pragma once

#include <array>
#include <cstdint>

#include "base/token.h"

namespace culet {

// What a prompt's length and ids depend on. Known without any encoder's weights or projector file.
// Whether a block of image slots attends both ways is ModelConfig::bidirectional_images.
struct MediaConfig {
  // Each is a row of the embedding. The defaults are those of the released models.
  TokenId begin_image = 255999;  // Also around a video frame.
  TokenId end_image = 258882;
  TokenId image_slot = 258880;
  TokenId video_slot = 258884;
  TokenId begin_audio = 256000;
  TokenId end_audio = 258883;
  TokenId audio_slot = 258881;
  TokenId pad = 0;  // Its per-layer embeddings are those of every slot.

  int image_budget = 280;  // The most soft tokens of one image; any positive number.
  int frame_budget = 70;   // Likewise of one video frame.
  int max_frames = 32;

  bool operator==(const MediaConfig&) const = default;
};

// A checkpoint that states other values for these is refused.
inline constexpr int kVisionPatchSide = 16;  // Pixels.
inline constexpr int kVisionPoolSide = 3;    // Patches along the side of one soft token.
inline constexpr int kAudioMelBins = 128;
inline constexpr int kAudioSamplesPerToken = 640;

enum class VisionKind : uint8_t {
  kTower,     // A transformer over patches of 16 x 16.
  kEmbedder,  // No encoder: each patch of 48 x 48 becomes a token by itself (the 12B).
};

struct VisionConfig {
  VisionKind kind = VisionKind::kTower;
  int width = 0;
  int positions = 0;  // Rows of each position table: the longest side, in this kind's patches.
  float norm_epsilon = 1e-6F;  // Of RMS norms. The embedder's LayerNorms use 1e-5.

  // Of a tower alone. It has as many KV heads as query heads.
  int layers = 0;
  int heads = 0;
  int head_dim = 0;  // A multiple of 4.
  int ffn_width = 0;
  double rope_theta = 100;
  bool clipped = false;
  bool standardise = false;

  // Values in one patch: 768 or 6912.
  int PatchValues() const {
    const int side = kVisionPatchSide * (kind == VisionKind::kTower ? 1 : kVisionPoolSide);
    return 3 * side * side;
  }

  bool operator==(const VisionConfig&) const = default;
};

enum class AudioKind : uint8_t {
  kConformer,   // Over log-mel features.
  kRawSamples,  // No encoder: each 640 samples become a token by themselves (the 12B).
};

struct AudioConfig {
  AudioKind kind = AudioKind::kConformer;
  int output_width = 0;  // What "embedding_projection" reads: 640 for raw samples.
  float norm_epsilon = 1e-6F;

  // Of a conformer alone.
  int width = 0;
  int layers = 0;
  int heads = 0;  // Each of width / heads.
  int ffn_width = 0;
  std::array<int, 2> conv_channels = {};  // Of the two subsampling convolutions.
  int depthwise_taps = 5;
  int attention_keys = 12;  // A step sees itself and the 11 before it.
  float logit_cap = 50;
  float residual_weight = 0.5F;  // On each feed-forward branch.
  bool clipped = false;

  bool operator==(const AudioConfig&) const = default;
};

}  // namespace culet
