// Turns options and a checkpoint into a back end that is not yet loaded, and the limits under it.
#pragma once

#include <memory>

#include "backend/backend.h"
#include "checkpoint/checkpoint.h"
#include "engine/engine.h"
#include "engine/request_limits.h"

namespace culet {

struct Setup {
  std::unique_ptr<Backend> backend;
  Limits limits;
  Footprint footprint;
};

// Throws for options out of range, but not for a budget that is too small.
Setup MakeSetup(const Checkpoint& checkpoint, const EngineOptions& options);

}  // namespace culet
