// The step that takes one picture, frame or piece of sound through its encoder. The wanted rows of
// the program's output are the soft tokens.
#pragma once

#include <cstddef>
#include <vector>

#include "backend/step.h"

namespace culet {

struct EncoderStepSize {
  StepSize step;
  size_t input_bytes = 0;
};

// It can be moved, but a copy's step would still point into the original.
struct EncoderStep {
  Step step;
  std::vector<std::vector<float>> inputs;

  // Appends an input of zeros, and returns it to be filled.
  float* AddInput(size_t floats) {
    step.inputs.emplace_back(inputs.emplace_back(floats));
    return inputs.back().data();
  }
};

}  // namespace culet
