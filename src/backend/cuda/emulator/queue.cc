#include "backend/cuda/emulator/queue.h"

#include <cstring>

#include "backend/cuda/emulator/grid.h"
#include "backend/cuda/emulator/refusal.h"

namespace culet::cuda::emulator {
namespace {

struct HideOnExit {
  ~HideOnExit() { device.SetAccessible(false); }
  Heap& device;
};

void Reach(Memory& memory, MemoryCopy::Side side, const void* at, size_t bytes) {
  if (side == MemoryCopy::Side::kPageable) return;
  Heap& heap = side == MemoryCopy::Side::kDevice ? memory.device : memory.pinned;
  Allocation* allocation = heap.Find(at, bytes);
  if (!allocation) throw CallError{kIllegalAddress, "a graph copies memory that has been freed"};
  allocation->pages.SetAccessible(true);
}

void Perform(const MemoryCopy& transfer, Memory& memory) {
  Reach(memory, transfer.to_side, transfer.to, transfer.bytes);
  Reach(memory, transfer.from_side, transfer.from, transfer.bytes);
  std::memcpy(transfer.to, transfer.from ? transfer.from : transfer.staged.data(), transfer.bytes);
}

}  // namespace

void Queue::Add(Work work) {
  if (const auto* transfer = std::get_if<MemoryCopy>(&*work)) {
    staged_bytes_ += transfer->staged.size();
  }
  waiting_.push_back(std::move(work));
}

void Queue::Run(Memory& memory, const Work& last) {
  if (waiting_.empty()) return;
  const HideOnExit hide{memory.device};
  GridRunner grids(memory.device);
  while (!waiting_.empty()) {
    const Work work = std::move(waiting_.front());
    waiting_.pop_front();
    if (const auto* launch = std::get_if<KernelRun>(&*work)) {
      grids.Run(*launch, waiting_.empty() ? nullptr : std::get_if<KernelRun>(&*waiting_.front()));
    } else if (const auto* transfer = std::get_if<MemoryCopy>(&*work)) {
      staged_bytes_ -= transfer->staged.size();
      Perform(*transfer, memory);
    } else {
      std::get<Mark>(*work).reached = std::chrono::steady_clock::now();
    }
    if (work == last) return;
  }
}

}  // namespace culet::cuda::emulator
