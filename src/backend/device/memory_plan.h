// Shares out a device's memory: what of a model goes there, and how many KV pages.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "backend/device/device_backend.h"

namespace culet::device {

struct MemoryDemand {
  size_t budget_bytes = 0;
  int layers = -1;  // On the device. -1: all that fit.
  // Layers go to the host until this many positions fit. The plan then reaches as near to
  // BackendOptions::max_positions as the rest of the budget allows.
  int least_positions = 0;
  // The most pages that one sequence of that length holds at once.
  std::function<PerKind<int>(int length)> peak_pages;
  PerKind<int> further_pages;  // For other sequences and cached prefixes, as far as there is room.
  size_t spare_bytes = 0;      // For companions.
};

struct MemoryPlan {
  std::unique_ptr<DeviceBackend> backend;  // Not loaded.
  PerKind<int> pages;                      // For Backend::Load().
  // What counts against the host's budget. A page's bytes here may well be 0.
  Requirements host;
  DeviceFootprint footprint;
};

// What the device has free, less a margin for its driver's own buffers. Throws if it has no more.
size_t DefaultBudget(const DeviceInfo& info);

// Routed experts stay on the host first, and then whole layers. Embedding tables go on the device
// only if all else has room. Throws if
// nothing fits.
MemoryPlan PlanMemory(const Gpu& gpu, const Program& program, const BackendOptions& options,
                      const MemoryDemand& demand);

}  // namespace culet::device
