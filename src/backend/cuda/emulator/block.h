#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "backend/cuda/driver_api.h"
#include "backend/cuda/emulator/heap.h"
#include "backend/cuda/emulator/kernel.h"
#include "backend/cuda/emulator/pages.h"
#include "backend/cuda/emulator/settings.h"
#include "backend/cuda/emulator/warp.h"

namespace culet::cuda::emulator {

struct KernelRun {
  const Kernel* kernel = nullptr;
  unsigned grid_x = 1;
  unsigned grid_y = 1;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  bool may_start_early = false;
  bool multiplies_wrongly = false;
  std::vector<char> arguments;

  uint64_t blocks() const { return uint64_t{grid_x} * grid_y; }
};

// A thread's copies to shared memory that have not landed.
struct PendingCopies {
  struct Copy {
    void* to;
    std::array<char, 16> bytes;
    unsigned group;
  };
  std::vector<Copy> copies;
  unsigned committed_groups = 0;
};

// The fibres and shared memory that run one block after another. A fault is thrown as a Refusal.
class ThreadBlock {
 public:
  ThreadBlock();

  void Begin(const KernelRun& launch, uint64_t index, Heap& device, std::minstd_rand& random);
  // Runs the threads only as far as they get while the kernel before has not ended.
  void RunUntilWait();
  void RunToEnd();

  Heap& device() { return *device_; }
  PendingCopies& CopiesOf(const Thread& thread) { return copies_[thread.index]; }

 private:
  static constexpr int kMaxWarps = kMaxBlockThreads / kLanes;

  static void ThreadMain();
  char* StackTop(int thread) const;
  template <class Filter>
  Thread* Chain(int warp, Filter takes_lane);
  void Run();
  void RunLanes(Thread* first);
  Place RunWarp(int warp);
  [[noreturn]] void Fail(api::Result code, const std::string& what) const;
  [[noreturn]] void FailAsDivergent(int thread, int other) const;

  Pages shared_{kMostSharedBytes};
  char* stacks_;
  Thread threads_[kMaxBlockThreads];
  Warp warps_[kMaxWarps];
  PendingCopies copies_[kMaxBlockThreads];

  const KernelRun* launch_ = nullptr;
  Heap* device_ = nullptr;
  BlockView view_;
  std::array<int, kLanes> lane_order_;
  std::vector<int> warp_order_;
  // Where each warp stands. One that waits for nothing counts as past a SyncWarp.
  std::array<Place, kMaxWarps> places_;
};

inline ThreadBlock* block_in_use = nullptr;

}  // namespace culet::cuda::emulator
