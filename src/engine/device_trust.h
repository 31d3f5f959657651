// The check that a GPU must pass before `--device auto` uses it.
#pragma once

#include <filesystem>
#include <memory>

#include "backend/backend.h"
#include "backend/device/devices.h"
#include "checkpoint/checkpoint.h"

namespace culet {

// Compares the device with the CPU on two small random layers that have this checkpoint's heads and
// formats, and throws if they differ. A pass is kept in `cache_folder`, unless that is empty, until
// the device, its driver or ggml changes.
void RequireTrust(const std::shared_ptr<device::Device>& device, const Checkpoint& checkpoint,
                  const BackendOptions& options, const std::filesystem::path& cache_folder);

}  // namespace culet
