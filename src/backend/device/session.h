// What the programs of one back end share on a device that runs ggml's graphs.
#pragma once

#include <memory>
#include <vector>

#include "backend/device/device_pages.h"
#include "backend/device/plugin.h"
#include "backend/gpu.h"

namespace culet::device {

class Session final : public GpuSession {
 public:
  Session(std::shared_ptr<Device> opened, BackendOptions chosen, std::vector<KvShape> slots);

  GpuPages& Pages() override { return pages; }
  std::unique_ptr<GpuParts> MakeParts(std::vector<Program> parts, ProgramUse use) override;

  const std::shared_ptr<Device> device;
  DevicePages pages;
};

Gpu ThroughGgml(const std::shared_ptr<Device>& device);

}  // namespace culet::device
