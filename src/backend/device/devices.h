// Finding the plug-in, and through it the machine's GPUs.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/device_info.h"

namespace culet::device {

class Device;

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::string problem;     // Why the plug-in could not be loaded, with the remedy; else empty.
  bool has_plugin = true;  // False if there is none to load.
};

// The first call loads the plug-in and the drivers, which can take a second.
DeviceList ListDevices();

// False if it is plain, without loading anything, that the machine has no GPU.
bool MayHaveGpu();

// The GPU with the most free memory, CUDA before Vulkan. Integrated GPUs other than Apple's are
// passed over: they read the same memory as the CPU, and seldom faster.
std::optional<DeviceInfo> BestGpu(const std::vector<DeviceInfo>& devices);

// `name` is "cuda", "vulkan:1" or the like. Throws if there is no such device.
DeviceInfo FindDevice(std::string_view name);
std::shared_ptr<Device> OpenDevice(const DeviceInfo& info, int threads);

// Culet's version, the system's, and the graphics drivers that are loaded.
std::string SoftwareIdentity();

}  // namespace culet::device
