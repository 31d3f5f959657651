#include "backend/cuda/emulated.h"

#include "base/executable.h"

namespace culet {

std::string StandInDevice() {
  setenv("CULET_CUDA_DRIVER", (ExecutableFolder() / "libculet-cuda-emulator.so").c_str(),
         /*overwrite=*/1);
  return "cuda";
}

}  // namespace culet
