#include "backend/cuda/emulator/kernel.h"

#include <map>
#include <string_view>

namespace culet::cuda::emulator {
namespace {

std::map<std::string_view, Kernel>& Kernels() {
  static auto& kernels = *new std::map<std::string_view, Kernel>;  // Outlives the host's statics.
  return kernels;
}

}  // namespace

bool Register(const Kernel& kernel) { return Kernels().emplace(kernel.name, kernel).second; }

const Kernel* FindKernel(const char* name) {
  const auto found = Kernels().find(name);
  return found == Kernels().end() ? nullptr : &found->second;
}

}  // namespace culet::cuda::emulator
