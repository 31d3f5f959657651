// A program's operations as the nodes of a ggml graph, for steps of one shape.
#pragma once

#include <ggml-cpp.h>

#include <vector>

#include "backend/device/plugin.h"

namespace culet::ggml {

struct StepGraph {
  ggml_context_ptr context;
  ggml_cgraph* graph = nullptr;
  ggml_tensor* block = nullptr;       // Of inputs.
  std::vector<ggml_tensor*> outputs;  // Contiguous; null for one that has no rows.
};

// Takes none of the device's memory. Throws if the device lacks an operation, where ggml would
// abort.
StepGraph RecordStep(ggml_backend_t backend, const device::GraphSource& source,
                     const device::StepShape& shape);

}  // namespace culet::ggml
