// The tensors that an encoder's config calls for: their shapes, and each container's names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checkpoint/encoders/media.h"
#include "checkpoint/files/tensor_files.h"

namespace culet {

enum class EncoderRole : uint8_t {
  kVector,
  kLinear,
  kClippable,    // A linear that folders wrap in a module with its bounds.
  kPatch,        // A row holds a patch's values, which GGUF orders channel first.
  kPositions,    // The rows of "position_x", then of "position_y".
  kConvolution,  // 3 x 3. MLX has the input channel innermost; the others have it outermost.
  kDepthwise,
  kSoftplus,  // A vector to which GGUF has applied softplus, and folders have not.
};

struct EncoderSpec {
  EncoderRole role = EncoderRole::kVector;
  std::string name;         // As in EncoderWeights.
  std::string folder_name;  // In full, but for the "model." that Google's files put first.
  std::string gguf_name;    // In full.
  int64_t rows = 1;
  int64_t cols = 0;
  Shape gguf_shape;
  bool clipped = false;
};

inline constexpr int kConvolutionTaps = 3 * 3;

// What follows a linear's name in those of its bounds.
inline constexpr std::pair<std::string_view, float ClipBounds::*> kClipSuffixes[] = {
    {".input_min", &ClipBounds::input_min},
    {".input_max", &ClipBounds::input_max},
    {".output_min", &ClipBounds::output_min},
    {".output_max", &ClipBounds::output_max}};

// "v.blk.0.attn_q" of "v.blk.0.attn_q.weight".
std::string WithoutSuffix(std::string_view name);

std::vector<EncoderSpec> EncoderTensors(const VisionConfig& config, int text_width);
std::vector<EncoderSpec> EncoderTensors(const AudioConfig& config, int text_width);

}  // namespace culet
