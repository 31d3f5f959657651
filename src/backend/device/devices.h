// The machine's GPUs: those that Culet's CUDA kernels run on, and those that the plug-in finds.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/gpu.h"

namespace culet::device {

class Device;

struct DeviceList {
  std::vector<DeviceInfo> devices;
  // Why the plug-in or NVIDIA's driver is of no use, with the remedy; else empty.
  std::string problem;
  bool is_fault = false;  // Something is installed but does not work, or a card cannot be used.
};

// The first call loads the plug-in and the drivers, which can take a second.
DeviceList ListDevices();

// False if it is plain, without loading anything, that the machine has no GPU.
bool MayHaveGpu();

// The GPU with the most free memory, Culet's kernels before ggml's, and Vulkan last. Integrated
// GPUs other than Apple's are passed over: they read the same memory as the CPU, and seldom faster.
std::optional<DeviceInfo> BestGpu(const std::vector<DeviceInfo>& devices);

// `name` is "cuda", "vulkan:1" or the like. Throws if there is no such device.
DeviceInfo FindDevice(std::string_view name);
Gpu OpenGpu(const DeviceInfo& info, int threads);
// One that runs ggml's graphs.
std::shared_ptr<Device> OpenDevice(const DeviceInfo& info, int threads);

// Culet's version, the system's, and the graphics drivers that are loaded.
std::string SoftwareIdentity();

}  // namespace culet::device
