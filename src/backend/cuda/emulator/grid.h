#pragma once

#include <cstdint>
#include <vector>

#include "backend/cuda/emulator/block.h"
#include "backend/cuda/emulator/heap.h"
#include "backend/cuda/emulator/traps.h"

namespace culet::cuda::emulator {

// Runs launches one after another, each with its blocks in a shuffled order.
class GridRunner {
 public:
  explicit GridRunner(Heap& device) : device_(device) {}

  // `next` is the launch that follows at once, if any. If it may start early, one of its blocks
  // first runs up to its wait: what that reads or writes too soon then spoils its results.
  void Run(const KernelRun& launch, const KernelRun* next);

 private:
  Heap& device_;
  Traps traps_;
  int slot_ = 0;                       // Which of the two Blocks runs the present launch.
  std::vector<uint64_t> begun_order_;  // Of the launch whose first block has begun early.
};

}  // namespace culet::cuda::emulator
