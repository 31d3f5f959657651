#pragma once

#include <ggml-backend.h>

#include <memory>

#include "backend/device/plugin.h"

namespace culet::ggml {

std::unique_ptr<device::Workspace> MakeWorkspace(ggml_backend_t backend);

}  // namespace culet::ggml
