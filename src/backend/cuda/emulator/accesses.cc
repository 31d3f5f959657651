// The instructions whose addresses are checked.
#include <cstdint>
#include <cstring>

#include "backend/cuda/emulator/block.h"
#include "backend/cuda/emulator/refusal.h"
#include "backend/cuda/emulator/traps.h"
#include "backend/cuda/emulator/warp.h"

namespace culet::cuda::emulator {
namespace {

void RequireAligned(const void* at, unsigned bytes) {
  if (reinterpret_cast<uintptr_t>(at) & (bytes - 1)) {
    RaiseFault(kMisalignedAddress, "used a misaligned address", at);
  }
}

}  // namespace

void RequireShared(const void* at, unsigned bytes) {
  RequireAligned(at, bytes);
  const size_t offset =
      reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(running_block.shared);
  if (offset >= running_block.shared_bytes || bytes > running_block.shared_bytes - offset) {
    RaiseFault(kIllegalAddress, "went outside shared memory", at);
  }
}

void RequirePrefetchable(const void* at) {
  if (!block_in_use->device().Find(at, 1)) {
    RaiseFault(kIllegalAddress, "prefetched from outside device memory", at);
  }
}

// It reads as early, and writes as late, as a GPU may.
void StartCopy(void* shared, const void* global) {
  RequireShared(shared, 16);
  RequireAligned(global, 16);
  if (!block_in_use->device().Find(global, 16)) {
    RaiseFault(kIllegalAddress, "copied from outside device memory", global);
  }
  PendingCopies& pending = block_in_use->CopiesOf(*running);
  PendingCopies::Copy& copy = pending.copies.emplace_back();
  copy.to = shared;
  copy.group = pending.committed_groups;
  std::memcpy(copy.bytes.data(), global, 16);
  std::memset(shared, kUnwritten, 16);
}

void CommitCopyGroup() { ++block_in_use->CopiesOf(*running).committed_groups; }

void LandCopies(unsigned pending_groups) {
  auto& [copies, committed_groups] = block_in_use->CopiesOf(*running);
  auto copy = copies.begin();
  for (; copy != copies.end() && committed_groups - copy->group > pending_groups; ++copy) {
    std::memcpy(copy->to, copy->bytes.data(), 16);
  }
  copies.erase(copies.begin(), copy);
}

}  // namespace culet::cuda::emulator
