// The back end for a GPU. What is not placed there runs on the CPU's own back end.
#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/device/partition.h"
#include "backend/gpu.h"

namespace culet::device {

// The slots of a picture at the highest budget.
inline constexpr int kLargestUsualBlock = 1120;

// Measure() tells what it takes of the host's memory, with the device's weights and scratch if that
// is the same memory. A page's bytes there are those of both sides, as ReadPage() gives them.
class DeviceBackend : public Backend {
 public:
  // All but the budget and the KV cache's bytes.
  virtual DeviceFootprint Footprint() const = 0;
  virtual PerKind<size_t> DevicePageBytes() const = 0;
  virtual size_t KvBytes(PerKind<int> pages) const = 0;
  // The most that the device can address.
  virtual PerKind<int> MostPages() const = 0;

  // What companions, and steps that outgrow the plan, may take on the device. It is 0 at first.
  virtual void SetSpareBytes(size_t bytes) = 0;
  // Off, the host waits for each step before it prepares the next, and each kernel for the one
  // before. The results are the same bits.
  virtual void SetOverlap(bool overlap) = 0;
};

// Throws if the device lacks something that the largest steps need. Load() takes all the pages'
// memory at once.
std::unique_ptr<DeviceBackend> MakeDeviceBackend(const Gpu& gpu, Program program,
                                                 Placement placement,
                                                 const BackendOptions& options);

}  // namespace culet::device
