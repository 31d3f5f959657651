#include "arguments.h"
#include "backend/cuda/kernels/hardware.h"

namespace culet::cuda {
namespace {

CULET_DEVICE int* Out(const Probe& p) { return static_cast<int*>(p.out); }
CULET_DEVICE const int* In(const Probe& p) { return static_cast<const int*>(p.in); }
CULET_DEVICE int* SharedInts() { return reinterpret_cast<int*>(SharedBytes()); }

// clang checks a struct's alignment where a reference is bound, and not where it is copied whole.
template <class T>
CULET_DEVICE T& At(char* bytes) {
  return *reinterpret_cast<T*>(bytes);
}

int Descend(int depth, const volatile int* above) {
  volatile int frame[64] = {*above};
  return depth == 0 ? 0 : Descend(depth - 1, frame) + frame[0];
}

}  // namespace

CULET_KERNEL(Nothing, Probe, 1024, 1) { WaitForPrevious(); }
CULET_KERNEL(Narrow, Probe, 64, 1) { WaitForPrevious(); }
CULET_KERNEL(TooManyArguments, Oversized, 32, 1) { WaitForPrevious(); }

// Adds `count` to each int. With a choice of 1, it reads before it waits.
CULET_KERNEL(Add, Probe, 1024, 1) {
  const int i = (BlockY() * GridX() + BlockX()) * BlockThreads() + ThreadIndex();
  LetNextStart();
  if (p.choice == 0) WaitForPrevious();
  const int value = In(p)[i];
  if (p.choice == 1) WaitForPrevious();
  Out(p)[i] = value + p.count;
}

// One lane waits before a shuffle and a barrier, and the others after them.
CULET_KERNEL(WaitUnevenly, Probe, 64, 1) {
  const int i = ThreadIndex();
  if (i == 3) WaitForPrevious();
  const float other = ShuffleXor(i, 1);
  SyncBlock();
  WaitForPrevious();
  Out(p)[i] = In(p)[i] + RoundToInt(other);
}

// Each thread reads what thread (own ^ count) wrote. With a choice of 1, there is no barrier.
CULET_KERNEL(Swap, Probe, 1024, 1) {
  WaitForPrevious();
  SharedInts()[ThreadIndex()] = ThreadIndex();
  if (p.choice == 0) SyncBlock();
  Out(p)[BlockX() * BlockThreads() + ThreadIndex()] = SharedInts()[ThreadIndex() ^ p.count];
}

CULET_KERNEL(ListBlocks, Probe, 32, 1) {
  WaitForPrevious();
  if (ThreadIndex() == 0) Out(p)[1 + Out(p)[0]++] = BlockX();
}

CULET_KERNEL(CountThreads, Probe, 1024, 1) {
  WaitForPrevious();
  if (ThreadIndex() == 0) SharedInts()[0] = 0;
  SyncBlock();
  Out(p)[AtomicAdd(SharedInts(), 1)] = ThreadIndex();
}

// Makes two groups of one copy and a third copy in no group, and notes what has landed when.
CULET_KERNEL(CopyInGroups, Probe, 32, 1) {
  WaitForPrevious();
  if (ThreadIndex() != 0) return;
  int* out = Out(p);
  const auto note = [&] {
    for (int i = 0; i < 3; ++i) *out++ = SharedInts()[4 * i];
  };
  for (int i = 0; i < 3; ++i) {
    SharedInts()[4 * i] = 0;
    Prefetch(In(p) + 4 * i);
    Copy16(SharedInts() + 4 * i, In(p) + 4 * i);
    if (i < 2) CommitCopies();
  }
  note();
  AwaitCopies<1>();
  note();
  AwaitCopies<0>();
  note();
}

// Multiplies `count` times. Byte products start from 1000.
CULET_KERNEL(Product, Probe, 1024, 1) {
  WaitForPrevious();
  const Operands& in = *static_cast<const Operands*>(p.in);
  const int g = ThreadIndex() % 32 / 4, t = ThreadIndex() % 4;
  const Word4 a = {{in.a[g][t], in.a[g + 8][t], in.a[g][t + 4], in.a[g + 8][t + 4]}};
  const Word b0 = in.b[g][t], b1 = in.b[g][t + 4];
  int dots[4] = {};
  float sums[4];
  CULET_UNROLL
  for (int i = 0; i < 4; ++i) sums[i] = in.addends[g + 8 * (i / 2)][2 * t + i % 2];
  for (int i = 0; i < p.count; ++i) {
    if (p.choice == kBytes32) ByteProduct(dots, a, b0, b1, 1000);
    if (p.choice == kBytes16) ShortByteProduct(dots, a.at[0], a.at[1], b0, 1000);
    if (p.choice == kHalves) HalfProduct(sums, a, b0, b1);
    if (p.choice == kBf16s) Bf16Product(sums, a, b0, b1);
  }
  for (int i = 0; i < 4; ++i) {
    static_cast<float*>(p.out)[(g + 8 * (i / 2)) * 8 + 2 * t + i % 2] =
        p.choice <= kBytes16 ? dots[i] : sums[i];
  }
}

CULET_KERNEL(TransposeTile, Probe, 32, 1) {
  WaitForPrevious();
  Out(p)[ThreadIndex()] = Transposed(In(p)[ThreadIndex()]);
}

// Sums a warp's lane numbers, `count` times.
CULET_KERNEL(SumLanes, Probe, 1024, 1) {
  WaitForPrevious();
  for (int i = 0; i < p.count; ++i) {
    float sum = ThreadIndex();
    for (int step = 16; step > 0; step /= 2) sum += ShuffleXor(sum, step);
    SyncWarp();
    Out(p)[ThreadIndex()] = RoundToInt(sum);
  }
}

// Gives every scalar function of the first three words.
CULET_KERNEL(Scalars, Probe, 32, 1) {
  WaitForPrevious();
  const auto* words = static_cast<const Word*>(p.in);
  const auto* x = static_cast<const float*>(p.in);
  const auto bits = [](float value) { return __builtin_bit_cast(Word, value); };
  const Word results[] = {PickBytes(words[0], words[1], words[2]),
                          bits(HalfToFloat(words[0])),
                          PackHalves(x[0], x[1]),
                          PackBf16(x[0], x[1]),
                          static_cast<Word>(RoundToInt(x[0])),
                          bits(Exp2(x[0])),
                          bits(Sqrt(x[0])),
                          bits(Fma(x[0], x[1], x[2])),
                          bits(Max(x[0], x[1]))};
  Out(p)[ThreadIndex()] = results[ThreadIndex() % 9];
}

// For 64 threads, 36 bytes of shared memory, and 400 bytes at `out`. `count` is 4.
CULET_KERNEL(Misbehave, Probe, 64, 1) {
  if (p.choice != kNeverWaits || ThreadIndex() != 40) WaitForPrevious();
  char* const bytes = static_cast<char*>(p.out);
  switch (p.choice) {
    case kLaneSkipsBarrier:
      if (ThreadIndex() != 5) SyncBlock();
      break;
    case kWarpSkipsBarrier:
      if (ThreadIndex() < 32) SyncBlock();
      break;
    case kWarpsAtDifferentBarriers:
      if (ThreadIndex() < 32) SyncBlock();
      if (ThreadIndex() >= 32) SyncBlock();
      break;
    case kLanesAtDifferentShuffles:
      if (ThreadIndex() % 2 == 0) ShuffleXor(0, 1);
      if (ThreadIndex() % 2 == 1) ShuffleXor(0, 1);
      break;
    case kReadsPastShared:
      Out(p)[0] = SharedInts()[12];
      break;
    case kWritesJustPastShared:
      SharedInts()[9] = 0;
      break;
    case kReadsPastAllocation:
      Out(p)[0] = Out(p)[128];
      break;
    case kWritesJustPastAllocation:
      Out(p)[100] = 0;
      break;
    case kPrefetchesOutside:
      Prefetch(bytes + 400);
      break;
    case kCopiesFromOutside:
      Copy16(SharedBytes(), bytes + 400);
      break;
    case kCopiesToGlobal:
      Copy16(bytes, bytes + 16);
      break;
    case kAddsAtomicallyInGlobal:
      AtomicAdd(Out(p), 1);
      break;
    case kOverflowsStack:
      Out(p)[0] = Descend(p.count << 20, Out(p));
      break;
    case kMisalignedLoad: {
      const Word4 words = At<Word4>(bytes + p.count);
      Out(p)[0] = words.at[1];
      break;
    }
    case kMisalignedStore:
      At<Float4>(bytes + p.count) = {{1, 2, 3, static_cast<float>(p.count)}};
      break;
    case kMisalignedPair:
      At<Word2>(bytes) = At<Word2>(bytes + 16 + p.count);
      break;
    case kMisalignedCopy:
      Copy16(SharedBytes(), bytes + p.count);
      break;
    default:
      break;
  }
}

}  // namespace culet::cuda
