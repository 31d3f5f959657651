// The check that a GPU must pass before `--device auto` uses it.
#pragma once

#include <filesystem>

#include "backend/backend.h"
#include "backend/gpu.h"
#include "checkpoint/checkpoint.h"

namespace culet {

// Compares the device with the CPU on two small random layers that have this checkpoint's heads and
// formats, and throws if they differ. A pass is kept in `cache_folder`, unless that is empty, until
// the device, its driver or the kernels change.
void RequireTrust(const device::Gpu& gpu, const Checkpoint& checkpoint,
                  const BackendOptions& options, const std::filesystem::path& cache_folder);

}  // namespace culet
