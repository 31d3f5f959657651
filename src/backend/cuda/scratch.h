// The memory that steps need, on the GPU and on the host. The parts of one program share one.
#pragma once

#include <cstddef>
#include <functional>

#include "backend/cuda/context.h"
#include "backend/gpu.h"
#include "base/memory.h"

namespace culet::cuda {

struct WorkspaceSize {
  size_t scratch_bytes = 0;  // On the GPU.
  size_t block_bytes = 0;
  size_t result_bytes = 0;
  size_t logit_bytes = 0;
};

class Scratch {
 public:
  // `measure` tells what steps of up to a size need.
  Scratch(device::GpuSession& session, Context& context,
          std::function<WorkspaceSize(StepSize)> measure)
      : context_(context), measure_(std::move(measure)), beyond_plan_(session) {}

  void SetPlannedBytes(size_t bytes) { planned_bytes_ = bytes; }
  // Both drop what it holds if they change its size. The second only ever grows.
  void Reserve(StepSize size);
  void Hold(StepSize size);

  const StepSize& size() const { return size_; }
  // Changes whenever its memory does.
  int epoch() const { return epoch_; }

  char* scratch() const { return scratch_.get(); }
  char* results() const { return results_.get(); }
  std::byte* logits() const { return logits_.data(); }
  // Waits until the GPU has taken the block before, which it does before it runs that step. So the
  // host can write a prompt's next chunk while this one runs.
  char* FreeBlock();
  void SendBlock(size_t bytes);

 private:
  Context& context_;
  const std::function<WorkspaceSize(StepSize)> measure_;
  size_t planned_bytes_ = 0;
  device::Claim beyond_plan_;
  StepSize size_ = {0, 0, 0};
  int epoch_ = 0;
  DeviceMemory scratch_;
  PinnedMemory block_;
  PinnedMemory results_;
  Region logits_;
  Event sent_;
};

}  // namespace culet::cuda
