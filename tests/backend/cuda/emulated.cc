#include "backend/cuda/emulated.h"

#include "backend/operations/harness.h"
#include "base/executable.h"

namespace culet {

std::string StandInDevice() {
  setenv("CULET_CUDA_DRIVER", (ExecutableFolder() / "libculet-cuda-emulator.so").c_str(),
         /*overwrite=*/1);
  return "cuda";
}

std::vector<std::string> TestedBackends() { return {"cuda"}; }

std::unique_ptr<Backend> MakeTestedBackend(const std::string& /*name*/, Program program,
                                           BackendOptions options) {
  return device::MakeDeviceBackend(TestGpu(), std::move(program), {}, options);
}

}  // namespace culet
