// What `info` and `verify` say about GPUs.
#pragma once

#include <string>

#include "backend/device_info.h"
#include "base/json.h"

namespace culet {

Json DeviceJson(const DeviceInfo& device);
Json GpuFootprintJson(const DeviceFootprint& footprint);

// "NVIDIA H100 80GB HBM3, 78.6 GiB of 79.2 GiB free, ggml 1.0.0"
std::string DescribeDevice(const DeviceInfo& device);
// "30 of 30 layers, but the experts of 21 on the CPU"
std::string DescribePlacement(const DeviceFootprint& footprint);
// "sliding: gathered, global: unfused"
std::string DescribeRoutes(const DeviceFootprint& footprint);

}  // namespace culet
