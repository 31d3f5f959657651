// The tensors that a config calls for: their shapes, and their names in each container.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "checkpoint/model_config.h"

namespace culet {

enum class TensorRole : uint8_t {
  kTable,    // A matrix with a row for each token.
  kMatrix,   // Any other [out, in].
  kExperts,  // One [out, in] for each expert; files stack them.
  kGain,     // A norm's vector.
  kScale,    // Any other vector. Its safetensors name has no ".weight".
};

struct TensorSpec {
  std::string name;  // As in Checkpoint::tensors; but "layers.3.experts.up_proj" for all experts.
  std::string gguf_name;  // In full: "blk.3.attn_q.weight".
  TensorRole role = TensorRole::kMatrix;
  int64_t rows = 1;  // Of one expert, for kExperts.
  int64_t cols = 0;
  int layer = -1;  // -1: outside the layers.
  bool optional = false;

  bool IsVector() const { return role == TensorRole::kGain || role == TensorRole::kScale; }
  // "layers.3.experts.17.up_proj".
  std::string ExpertName(int expert) const;
  // Its names in Checkpoint::tensors: one, or one for each expert.
  std::vector<std::string> PartNames(const ModelConfig& config) const;
};

std::vector<TensorSpec> ExpectedTensors(const ModelConfig& config);

}  // namespace culet
