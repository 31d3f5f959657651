#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/program.h"

namespace culet {

std::unique_ptr<Backend> MakeCpuBackend(Program program, const BackendOptions& options);

}  // namespace culet
