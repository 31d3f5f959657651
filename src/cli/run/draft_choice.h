// From --draft and --draft-width to the engine's options.
#pragma once

#include "checkpoint/checkpoint.h"
#include "cli/options/arguments.h"
#include "engine/request/options.h"

namespace culet {

// `arguments.engine`, drafting as asked. Unasked: with the model's own drafter if it is the sample
// or a known one from the hub, which may download it, and else by lookup.
EngineOptions WithDrafting(const Arguments& arguments, const Checkpoint& model);

}  // namespace culet
