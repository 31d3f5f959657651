// What a kernel's threads share with the scheduler. The lanes of a warp form a chain: each runs
// until it needs the others, leaves its operands and passes on, and the last passes to the
// scheduler.
#pragma once

#include "backend/cuda/emulator/fibre.h"

namespace culet::cuda::emulator {

inline constexpr int kLanes = 32;

// Why a lane passed on. From kSyncWarp on, its warp needs no other to continue.
enum class Stop : unsigned char {
  kReturn,
  kSyncBlock,
  kWaitForPrevious,
  kSyncWarp,
  kShuffleXor,
  kTransposed,
  kByteProduct,
  kShortByteProduct,
  kHalfProduct,
  kBf16Product,
};

// A stop and its line in the source, in one word, so that a warp's are quick to compare.
using Place = unsigned;
constexpr Place PlaceOf(Stop stop, int line = 0) { return line << 8 | static_cast<int>(stop); }
constexpr Stop StopAt(Place place) { return static_cast<Stop>(place & 255); }
constexpr unsigned LineAt(Place place) { return place >> 8; }

// Results lie apart from operands: one lane leaves its next operands before another has resumed.
struct alignas(64) Warp {
  Place places[kLanes];
  unsigned a[4][kLanes];
  unsigned b[2][4][8];  // By register, lane % 4 and column.
  unsigned addends[16][8];
  unsigned results[16 * 8];  // A matrix, or a word for each lane.
};

struct alignas(64) Thread {
  Fibre fibre;
  Thread* next = nullptr;
  Warp* warp = nullptr;
  int index = 0;
  unsigned lane = 0;
  bool has_waited = false;
};

struct BlockView {
  int threads = 0;
  int x = 0;
  int y = 0;
  int grid_x = 0;
  char* shared = nullptr;
  unsigned shared_bytes = 0;
  bool previous_has_ended = true;
};

// One kernel runs at a time, under the driver's lock.
inline Thread scheduler;
inline Thread* running = &scheduler;
inline BlockView running_block;

[[gnu::always_inline]] inline void PassTo(Thread* next) {
  Thread* const self = running;
  running = next;
  Switch(&self->fibre, &next->fibre);
}

[[gnu::always_inline]] inline void StopFor(Stop stop, int line = 0) {
  running->warp->places[running->lane] = PlaceOf(stop, line);
  PassTo(running->next);
}

// These act for the running thread, and do not return if an address is wrong.
void RequireShared(const void* at, unsigned bytes);
void RequirePrefetchable(const void* at);
void StartCopy(void* shared, const void* global);
void CommitCopyGroup();
void LandCopies(unsigned pending_groups);

}  // namespace culet::cuda::emulator
