// From a container's description of a model to a validated ModelConfig. Errors do not name the
// file, and `embedding_scale` is left to whoever sees the embedding.
#pragma once

#include <string_view>

#include "checkpoint/files/config_keys.h"
#include "checkpoint/files/tensor_files.h"
#include "checkpoint/model_config.h"

namespace culet {

// `root` is a whole config.json. What it omits has the value that transformers gives it.
ModelConfig ReadJsonConfig(const ConfigKeys& root);

// GGUF leaves some of the geometry to be seen from the tensors.
ModelConfig ReadGgufConfig(const ConfigKeys& keys, const TensorFiles& files);

// The scale of attention scores that a Gemma 3 GGUF file of this geometry leaves unsaid.
float UsualGemma3ScoreScale(const ModelConfig& config);

// Fails, and says what a model of this `architecture` or model_type is if that is known.
[[noreturn]] void RefuseArchitecture(std::string_view architecture);

}  // namespace culet
