#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>

#include "backend/device_info.h"
#include "engine/request/options.h"

namespace culet {

// What running a checkpoint would take, found without loading its weights.
struct Footprint {
  std::string isa;  // Or the name of the device.
  int threads = 0;
  int context = 0;
  size_t weight_bytes = 0;
  size_t scratch_bytes = 0;
  size_t sliding_kv_bytes = 0;  // Of one request that fills the context.
  size_t global_kv_bytes = 0;
  size_t budget_bytes = 0;
  int context_in_budget = 0;  // The longest request that the budget holds; may be 0.
  std::optional<DeviceFootprint> gpu;

  // The most tokens of prompt and reply together, by the model, the options and the memory.
  int MaxLength() const { return std::min(context, context_in_budget); }
};

// The part that is the same for every model: `isa`, `threads` and `budget_bytes`.
Footprint DescribeMachine(const EngineOptions& options);

}  // namespace culet
