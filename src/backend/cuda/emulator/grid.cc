#include "backend/cuda/emulator/grid.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <string>
#include <utility>

#include "backend/cuda/emulator/refusal.h"

namespace culet::cuda::emulator {
namespace {

std::minstd_rand shuffler;  // With a fixed seed, so that a failure repeats.

ThreadBlock& BlockIn(int slot) {
  static ThreadBlock* blocks[2] = {};
  if (!blocks[slot]) blocks[slot] = new ThreadBlock;
  return *blocks[slot];
}

std::vector<uint64_t> ShuffledBlocks(const KernelRun& launch) {
  std::vector<uint64_t> order(launch.blocks());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), shuffler);
  return order;
}

}  // namespace

void GridRunner::Run(const KernelRun& launch, const KernelRun* next) {
  device_.SetAccessible(true);
  ThreadBlock& block = BlockIn(slot_);
  std::vector<uint64_t> order = std::exchange(begun_order_, {});
  if (order.empty()) {
    order = ShuffledBlocks(launch);
    block.Begin(launch, order[0], device_, shuffler);
  }
  if (next && next->may_start_early) {
    slot_ = 1 - slot_;
    begun_order_ = ShuffledBlocks(*next);
    BlockIn(slot_).Begin(*next, begun_order_[0], device_, shuffler);
    BlockIn(slot_).RunUntilWait();
  }
  for (size_t i = 0; i < order.size(); ++i) {
    if (i > 0) block.Begin(launch, order[i], device_, shuffler);
    block.RunToEnd();
  }
  if (device_.IsOverrun()) {
    throw CallError{kIllegalAddress, std::string("kernel ") + launch.kernel->name +
                                         " wrote past the end of an allocation"};
  }
}

}  // namespace culet::cuda::emulator
