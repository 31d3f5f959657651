// The numbers and names that GGUF's reader and writer share.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "tensor/tensor.h"

namespace culet::gguf_format {

enum ValueType : uint8_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kBool,
  kString,
  kArray,
  kU64,
  kI64,
  kF64,
};

inline constexpr std::pair<uint32_t, Format> kFormats[] = {
    {0, Format::kF32},    {1, Format::kF16},    {2, Format::kQ4_0},  {3, Format::kQ4_1},
    {6, Format::kQ5_0},   {7, Format::kQ5_1},   {8, Format::kQ8_0},  {10, Format::kQ2_K},
    {11, Format::kQ3_K},  {12, Format::kQ4_K},  {13, Format::kQ5_K}, {14, Format::kQ6_K},
    {20, Format::kIq4Nl}, {23, Format::kIq4Xs}, {30, Format::kBf16}, {39, Format::kMxfp4},
};

inline constexpr int kDefaultAlignment = 32;

// Culet's own key, true where a float32 embedding was quantised and so keeps its unrounded scale.
inline constexpr std::string_view kEmbeddingWasF32 = "culet.embedding_was_f32";
// Likewise its own. Without it, images attend both ways unless there are per-layer embeddings.
inline constexpr std::string_view kBidirectionalImages = "culet.bidirectional_images";

}  // namespace culet::gguf_format
