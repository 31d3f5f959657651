#pragma once

#include "backend/gpu.h"

namespace culet::cuda {

// `info` is one of ListCards().
device::Gpu OpenCard(const DeviceInfo& info);

}  // namespace culet::cuda
