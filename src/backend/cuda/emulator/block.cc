#include "backend/cuda/emulator/block.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <utility>

#include "backend/cuda/emulator/collectives.h"
#include "backend/cuda/emulator/refusal.h"
#include "backend/cuda/emulator/traps.h"

namespace culet::cuda::emulator {
namespace {

constexpr size_t kStackBytes = 256 << 10;  // With its guard.
constexpr Place kFreeToRun = PlaceOf(Stop::kSyncWarp);
constexpr Place kWaiting = PlaceOf(Stop::kWaitForPrevious);

std::string Describe(Place place) {
  static constexpr const char* kNames[] = {
      "its end",    "SyncBlock",   "WaitForPrevious",  "SyncWarp",    "ShuffleXor",
      "Transposed", "ByteProduct", "ShortByteProduct", "HalfProduct", "Bf16Product"};
  const std::string name = kNames[static_cast<int>(StopAt(place))];
  return LineAt(place) ? name + " on line " + std::to_string(LineAt(place)) : name;
}

std::string Describe(const Fault& fault) {
  char address[32] = "";
  if (fault.address) std::snprintf(address, sizeof address, " (%p)", fault.address);
  return "thread " + std::to_string(fault.thread) + " " + fault.what + address;
}

bool AllAtOnePlace(const Warp& warp) {
  Place differences = 0;
  for (const Place place : warp.places) differences |= place ^ warp.places[0];
  return differences == 0;
}

}  // namespace

ThreadBlock::ThreadBlock() {
  void* const stacks = mmap(nullptr, kMaxBlockThreads * kStackBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Require(stacks != MAP_FAILED, api::kOutOfMemory, "the host has no room for stacks");
  stacks_ = static_cast<char*>(stacks);
  for (unsigned i = 0; i < kMaxBlockThreads; ++i) {
    mprotect(stacks_ + i * kStackBytes, kStackBytes / 2, PROT_NONE);
    threads_[i] = {.warp = &warps_[i / kLanes], .index = static_cast<int>(i), .lane = i % kLanes};
  }
  std::iota(lane_order_.begin(), lane_order_.end(), 0);
}

// Stacks at one offset in their pages would all compete for the same few lines of the cache.
char* ThreadBlock::StackTop(int thread) const {
  return stacks_ + (thread + 1) * kStackBytes - thread * 7 % 64 * 64;
}

void ThreadBlock::ThreadMain() {
  const KernelRun& launch = *block_in_use->launch_;
  launch.kernel->run(launch.arguments.data());
  if (!running->has_waited) RaiseFault(kLaunchFailed, "ended without WaitForPrevious");
  StopFor(Stop::kReturn);
}

// Links the lanes in this block's order, and returns the first.
template <class Filter>
Thread* ThreadBlock::Chain(int warp, Filter takes_lane) {
  Thread* first = &scheduler;
  for (const int lane : lane_order_) {
    if (!takes_lane(lane)) continue;
    Thread& thread = threads_[warp * kLanes + lane];
    thread.next = std::exchange(first, &thread);
  }
  return first;
}

void ThreadBlock::Begin(const KernelRun& launch, uint64_t index, Heap& device,
                        std::minstd_rand& random) {
  launch_ = &launch;
  device_ = &device;
  const size_t padded = (launch.shared_bytes + 15) / 16 * 16;
  view_ = {.threads = static_cast<int>(launch.threads),
           .x = static_cast<int>(index % launch.grid_x),
           .y = static_cast<int>(index / launch.grid_x),
           .grid_x = static_cast<int>(launch.grid_x),
           .shared = shared_.end() - padded,
           .shared_bytes = launch.shared_bytes};
  std::memset(view_.shared, kUnwritten, padded);

  std::shuffle(lane_order_.begin(), lane_order_.end(), random);
  warp_order_.resize(launch.threads / kLanes);
  std::iota(warp_order_.begin(), warp_order_.end(), 0);
  std::shuffle(warp_order_.begin(), warp_order_.end(), random);
  places_.fill(kFreeToRun);
  for (int i = 0; i < view_.threads; ++i) {
    threads_[i].fibre.Start(StackTop(i), ThreadMain);
    threads_[i].has_waited = false;
    copies_[i].copies.clear();
  }
}

void ThreadBlock::RunUntilWait() {
  view_.previous_has_ended = false;
  Run();
}

void ThreadBlock::RunToEnd() {
  view_.previous_has_ended = true;
  Run();
  if (!IsUnwritten(view_.shared + view_.shared_bytes, shared_.end())) {
    Fail(kIllegalAddress, "a thread wrote past the end of shared memory");
  }
}

void ThreadBlock::Run() {
  block_in_use = this;
  running_block = view_;
  for (;;) {
    bool waits = false;
    for (const int warp : warp_order_) {
      if (places_[warp] == kFreeToRun || places_[warp] == kWaiting) places_[warp] = RunWarp(warp);
      waits |= places_[warp] == kWaiting;
    }
    if (waits) return;
    for (const int warp : warp_order_) {
      if (places_[warp] != places_[0]) FailAsDivergent(0, warp * kLanes);
    }
    if (StopAt(places_[0]) == Stop::kReturn) return;
    places_.fill(kFreeToRun);
  }
}

void ThreadBlock::RunLanes(Thread* first) {
  PassTo(first);
  if (pending_fault.code != api::kSuccess) {
    const Fault fault = std::exchange(pending_fault, {});
    Fail(fault.code, Describe(fault));
  }
}

// Runs until the warp needs the rest of the block, or the kernel before.
Place ThreadBlock::RunWarp(int warp) {
  Warp& lanes = warps_[warp];
  const auto is_waiting = [&](int lane) { return lanes.places[lane] == kWaiting; };
  const auto any_lane = [](int) { return true; };
  RunLanes(places_[warp] == kWaiting ? Chain(warp, is_waiting) : Chain(warp, any_lane));
  for (Thread* first = nullptr;; RunLanes(first)) {
    const Place place = lanes.places[0];
    if (!AllAtOnePlace(lanes)) {
      if (std::ranges::any_of(lane_order_, is_waiting)) return kWaiting;
      int other = 0;
      while (lanes.places[other] == place) ++other;
      FailAsDivergent(warp * kLanes, warp * kLanes + other);
    }
    if (StopAt(place) < Stop::kSyncWarp) return place;
    Complete(StopAt(place), lanes, launch_->multiplies_wrongly);
    if (!first) first = Chain(warp, any_lane);
  }
}

void ThreadBlock::Fail(api::Result code, const std::string& what) const {
  throw CallError{code, std::string("kernel ") + launch_->kernel->name + ", block (" +
                            std::to_string(view_.x) + ", " + std::to_string(view_.y) +
                            "): " + what};
}

void ThreadBlock::FailAsDivergent(int thread, int other) const {
  const auto where = [&](int i) {
    return "thread " + std::to_string(i) + " is at " +
           Describe(warps_[i / kLanes].places[i % kLanes]);
  };
  Fail(kLaunchFailed, where(thread) + ", but " + where(other));
}

}  // namespace culet::cuda::emulator
