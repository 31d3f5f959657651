// Checkpoints with random weights, for measuring speed and for tests.
#pragma once

#include <cstdint>
#include <string_view>

#include "checkpoint/checkpoint.h"

namespace culet {

// Held in memory, with a tied head and no vocabulary. `embeddings` is the format of the embedding
// tables and `matrices` that of all other matrices, except that rows which are not whole blocks are
// F32. Activations keep an ordinary size through any number of layers.
Checkpoint SyntheticCheckpoint(const ModelConfig& config, Format matrices, Format embeddings,
                               uint64_t seed);

// The published geometry of "E2B", "E4B", "12B", "26B-A4B" or "31B", in either case. Only for
// benchmarks: a real model's geometry always comes from its checkpoint.
ModelConfig VariantConfig(std::string_view name);

}  // namespace culet
