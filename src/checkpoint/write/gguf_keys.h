// A checkpoint's description as the keys that llama.cpp, and Culet's own reader, expect of GGUF.
#pragma once

#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/files/gguf_header.h"

namespace culet {

// Fails if GGUF cannot describe the model's layers.
void AddModelKeys(const Checkpoint& checkpoint, GgufHeader& header);

// The vocabulary, the chat template, and the sampling defaults.
void AddTextKeys(const Checkpoint& checkpoint, GgufHeader& header);

// The values of Gemma 4's rope_freqs.weight.
std::vector<float> RopeDivisors(const ModelConfig& config);

}  // namespace culet
