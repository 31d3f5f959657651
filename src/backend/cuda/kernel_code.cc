#include "backend/cuda/kernel_code.h"

#include <cstdint>
#include <functional>
#include <map>

#include "base/error.h"

// The build writes a line CULET_MODULE(name, "the path of its PTX") for each module.
#define CULET_MODULE(name, path)                                   \
  asm(".pushsection .rodata\nculet_ptx_" #name ": .incbin \"" path \
      "\"\n.byte 0\n"                                              \
      ".popsection");                                              \
  extern "C" __attribute__((visibility("hidden"))) const char culet_ptx_##name[];
#include <cuda_modules.inc>
#undef CULET_MODULE

namespace culet::cuda {
namespace {

std::map<std::string_view, const char*> Modules() {
  return {
#define CULET_MODULE(name, path) {#name, culet_ptx_##name},
#include <cuda_modules.inc>  // NOLINT(readability-duplicate-include)
#undef CULET_MODULE
  };
}

void ReplaceAll(std::string& text, std::string_view old, std::string_view fresh) {
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += fresh.size()) {
    text.replace(at, old.size(), fresh);
  }
}

}  // namespace

bool HasKernels() { return !Modules().empty(); }

std::string KernelVersion() {
  static const std::string version = [] {
    size_t hash = 0;
    for (const auto& [name, code] : Modules())
      hash = 31 * hash + std::hash<std::string_view>()(code);
    return fmt::format("{:08x}", static_cast<uint32_t>(hash));
  }();
  return version;
}

// The two instructions that sm_90 adds are comments in the code for sm_80: see kernels/hardware.h.
std::string ModuleCode(std::string_view module, int capability) {
  if (!HasKernels()) Fail("{}", kHowToGetKernels);
  std::string code = Modules().at(module);
  if (capability >= 90) {
    ReplaceAll(code, ".target sm_80", ".target sm_90");
    ReplaceAll(code, "//sm_90 ", "");
  }
  return code;
}

}  // namespace culet::cuda
