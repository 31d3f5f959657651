// Culet's own kernels as a kind of GPU.
#pragma once

#include <memory>
#include <vector>

#include "backend/cuda/pages.h"
#include "backend/cuda/weights.h"
#include "backend/gpu.h"

namespace culet::cuda {

class CudaSession final : public device::GpuSession {
 public:
  CudaSession(DeviceInfo device, std::shared_ptr<Context> opened, BackendOptions chosen,
              const std::vector<KvShape>& slots);

  device::GpuPages& Pages() override { return pages; }
  std::unique_ptr<device::GpuParts> MakeParts(std::vector<Program> parts,
                                              device::ProgramUse use) override;
  // After a kernel's fault, or the loss of the card, the driver fails every call.
  void CheckDevice() override { context->Wait(); }

  const std::shared_ptr<Context> context;
  PageArrays pages;
  // A profile times each kernel by itself, or else whole steps as they usually run.
  const bool profiles_kernels;
  std::shared_ptr<const TiledWeights> text_weights;  // A drafter reads the embedding there.
};

}  // namespace culet::cuda
