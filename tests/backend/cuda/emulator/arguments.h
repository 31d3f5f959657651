// What the emulator's own test kernels take.
#pragma once

namespace culet::cuda {

struct Probe {
  void* out = nullptr;
  const void* in = nullptr;
  int choice = 0;
  int count = 0;
};

struct Oversized {
  char bytes[4097];
};

// Choices of the kernel Product.
enum ProductKind : unsigned char { kBytes32, kBytes16, kHalves, kBf16s };

// Row-major A [16, k], the columns of B [8, k], and the addends.
struct alignas(16) Operands {
  unsigned a[16][8];
  unsigned b[8][8];
  float addends[16][8];
};

// Choices of the kernel Misbehave.
enum Mistake : unsigned char {
  kNoMistake,
  kLaneSkipsBarrier,
  kWarpSkipsBarrier,
  kWarpsAtDifferentBarriers,
  kLanesAtDifferentShuffles,
  kNeverWaits,
  kReadsPastShared,
  kWritesJustPastShared,
  kReadsPastAllocation,
  kWritesJustPastAllocation,
  kPrefetchesOutside,
  kCopiesFromOutside,
  kCopiesToGlobal,
  kAddsAtomicallyInGlobal,
  kOverflowsStack,
  kMisalignedLoad,
  kMisalignedStore,
  kMisalignedPair,
  kMisalignedCopy,
};

}  // namespace culet::cuda
