// The kernels as PTX, which the driver compiles for the GPU at their first use and then keeps.
#pragma once

#include <string>
#include <string_view>

namespace culet::cuda {

inline constexpr const char* kHowToGetKernels =
    "this build has no CUDA kernels; on Linux, install clang 16 or later, delete the build folder "
    "and build again";

bool HasKernels();

// Changes with any kernel.
std::string KernelVersion();

// `module` is a file of kernels/, or a product family. `capability` is 80 for sm_80.
std::string ModuleCode(std::string_view module, int capability);

}  // namespace culet::cuda
