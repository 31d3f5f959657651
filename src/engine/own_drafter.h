#pragma once

#include <filesystem>

#include "checkpoint/checkpoint.h"
#include "engine/request/options.h"

namespace culet {

// Drafts with the drafter at `path`, which nobody asked for, and which so must not keep the model
// from running: if it is faulty or the budget has no room for it, there is only a notice.
void OfferDrafter(const std::filesystem::path& path, const Checkpoint& model,
                  EngineOptions& options);

}  // namespace culet
