#include "backend/cuda/driver.h"

#include <dlfcn.h>

#include <string_view>

#include "backend/cuda/context.h"
#include "backend/cuda/kernel_code.h"
#include "base/environment.h"
#include "base/error.h"

namespace culet::cuda {
namespace {

constexpr int kLeastDriver = 12000;
constexpr int kLeastCapability = 80;
constexpr const char* kUpdateDriver = "install NVIDIA's driver 525 or later";

std::string DriverPath() {
  const std::string_view path = Environment("CULET_CUDA_DRIVER");
  return std::string(path.empty() ? "libcuda.so.1" : path);
}

// It is never unloaded: a driver leaves threads and exit handlers behind.
void* OpenDriver() { return dlopen(DriverPath().c_str(), RTLD_NOW | RTLD_LOCAL); }

api::Functions LoadDriver() {
  void* library = OpenDriver();
  if (library == nullptr) Fail("NVIDIA's driver cannot be loaded: {}", dlerror());
  api::Functions functions;
  const auto find = [library]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) Fail("{} has no {}; {}", DriverPath(), name, kUpdateDriver);
  };
#define CULET_FIND(name, parameters) find(functions.name, #name);
  CULET_CUDA_FUNCTIONS(CULET_FIND)
#undef CULET_FIND
  return functions;
}

std::string RemedyFor(api::Result result) {
  switch (result) {
    case api::kOutOfMemory:
      return "close what else uses the GPU, or lower " + Spell("gpu_memory");
    case api::kDevicesUnavailable:
      return "close the program that has the GPU to itself, or use " + Spell("device", "cpu");
    case api::kNoCompiler:
    case api::kUnsupportedPtx:
      return "install the whole of NVIDIA's driver, 525 or later, with its PTX compiler";
    case api::kDriverMismatch:
      return "restart the machine, whose driver was updated while it ran";
    default:
      return "start Culet again, and if the error returns use " + Spell("device", "cpu");
  }
}

DeviceInfo Describe(const Card& card) {
  DeviceInfo info = {.name = card.name,
                     .description = card.description,
                     .library = fmt::format("Culet's kernels {} on CUDA {}.{}", KernelVersion(),
                                            card.driver / 1000, card.driver % 1000 / 10),
                     .shares_host_memory = card.is_integrated,
                     .has_own_kernels = true};
  try {
    const Context context(card);
    const Context::Current current(context);
    CULET_CUDA_CALL(card.name, cuMemGetInfo_v2, &info.free_bytes, &info.total_bytes);
  } catch (const DriverError& error) {  // A card can be too full even to be asked.
    if (error.result() != api::kOutOfMemory && error.result() != api::kDevicesUnavailable) throw;
    CULET_CUDA_CALL(card.name, cuDeviceTotalMem_v2, &info.total_bytes, card.handle);
  }
  return info;
}

}  // namespace

const api::Functions& Driver() {
  static const api::Functions functions = LoadDriver();
  return functions;
}

void Check(api::Result result, const char* call, const std::string& device) {
  if (result == api::kSuccess) return;
  const char* name = nullptr;
  const char* reason = nullptr;
  Driver().cuGetErrorName(result, &name);
  Driver().cuGetErrorString(result, &reason);
  throw DriverError(
      result, fmt::format("{}: {} failed with {} ({}); {}", device, call,
                          name != nullptr ? name : fmt::format("error {}", result),
                          reason != nullptr ? reason : "no reason is given", RemedyFor(result)));
}

CardList ListCards(std::string_view only) {
  CardList list;
  if (Environment("CULET_CUDA_DRIVER").empty() && OpenDriver() == nullptr) {
    return {
        .problem =
            "NVIDIA's driver, libcuda.so.1, is not installed; docs/gpu.md says what a GPU needs",
        .is_absent = true};
  }
  try {
    const api::Result started = Driver().cuInit(0);
    if (started == api::kNoDevice || started == api::kStubLibrary) {
      return {.problem = "NVIDIA's driver finds no GPU", .is_absent = true};
    }
    Check(started, "cuInit", "cuda");
    if (!HasKernels()) Fail("{}", kHowToGetKernels);
    int count = 0;
    CULET_CUDA_CALL("cuda", cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      try {
        const Card card(ordinal);
        if (!only.empty() && card.name != only) continue;
        if (card.driver < kLeastDriver) {
          Fail("NVIDIA's driver is older than CUDA 12; {}", kUpdateDriver);
        }
        if (card.capability < kLeastCapability) {
          Fail("{} ({}) is older than Ampere, so it needs ggml; docs/gpu.md says how to install it",
               card.name, card.description);
        }
        list.devices.push_back(Describe(card));
      } catch (const Error& error) {
        list.problem = error.what();
      }
    }
  } catch (const Error& error) {
    list.problem = error.what();
  }
  return list;
}

}  // namespace culet::cuda
