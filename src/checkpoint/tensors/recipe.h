// Which format each tensor of a float checkpoint takes when it is quantised.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/tensors/tensor_table.h"
#include "tensor/quantise.h"

namespace culet {

enum class Recipe : uint8_t { kQ4, kQ8 };

// Q4_0 is off by 0.2% at most on a grid, and by 8% off one. Q6_K is off by 2% on either.
inline constexpr double kLargestGridError = 0.01;

// "q4", "q8".
std::string_view RecipeName(Recipe recipe);

// Fails, saying that `operation` needs them, unless all tensors are BF16, F16 or F32.
void RequireFloatWeights(const Checkpoint& checkpoint, std::string_view operation);

// Replaces the large matrices by quantised views of themselves, and extends the identity. The
// config, with its embedding scale, stays. Reads a few rows of each embedding table.
void Quantise(Checkpoint& checkpoint, Recipe recipe);

struct SampledError {
  std::string name;
  QuantisationError error;
};

// For each quantised view, or stack of experts, the error in a few of its rows.
std::vector<SampledError> SampleErrors(const Checkpoint& checkpoint);

}  // namespace culet
