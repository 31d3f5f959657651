#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/program.h"

namespace culet {

// Runs each step as one ggml graph, on ggml's CPU device. Weights, activations and KV are float32
// whatever the precision, and it keeps no profile: it checks the interface and is not yet for use.
std::unique_ptr<Backend> MakeGgmlBackend(Program program, const BackendOptions& options);

}  // namespace culet
