// Fetching weights from memory ahead of the kernel that reads them.
#pragma once

#include "backend/cpu/kernels/vector_math.h"
#include "backend/cpu/layouts.h"

namespace culet::cpu {

// Moves through memory at a steady pace, four lines at a time. A default one fetches nothing.
template <class S>
struct WeightStream {
  static constexpr size_t kTurnBytes = 4 * 64;
  static constexpr size_t kPageBytes = 4096;
  static constexpr size_t kWindowBytes = 4 * kPageBytes;

  uintptr_t next = 0;  // A multiple of kTurnBytes.
  uintptr_t due = 0;
  size_t pace = 0;  // Bytes for each Advance().
  bool across_pages = false;

  // The share of pass `pass` of `passes`, each of `steps` steps, over the strip at `strip`. Its
  // bytes arrive while it is first read, or while the strip before it is read again.
  static CULET_INLINE WeightStream ForPass(const PackedMatrix& matrix, const std::byte* strip,
                                           int pass, int passes, int steps) {
    constexpr int kMostFetchingPasses = 4;
    const int fetching = passes < kMostFetchingPasses ? passes : kMostFetchingPasses;
    const int left = passes - pass;
    if (left > fetching) return {};
    const size_t share = matrix.strip_bytes / fetching;
    // Only a first pass that fetches too may be left a share of its own strip.
    const size_t ahead = matrix.strip_bytes - (passes == fetching ? share : 0);
    const size_t lead = matrix.fetch_across_pages ? kWindowBytes : 2 * kPageBytes;
    const uintptr_t first =
        reinterpret_cast<uintptr_t>(strip) + ahead + (fetching - left) * share + lead;
    return {first & ~(kTurnBytes - 1), first, (share + steps - 1) / steps,
            matrix.fetch_across_pages};
  }

  CULET_INLINE void Advance() {
    _Pragma("GCC unroll 1") for (due += pace; next < due; next += kTurnBytes) {
      if (across_pages) {
        // The processor's own prefetcher runs ahead in every page that is being read, so that
        // reading several pages in turn keeps more lines on their way.
        const uintptr_t in_window = next % kWindowBytes;
        const uintptr_t first = next - in_window + in_window / 4;
        CULET_UNROLL for (size_t page = 0; page < 4; ++page) {
          __builtin_prefetch(reinterpret_cast<const void*>(first + page * kPageBytes));
        }
      } else {
        CULET_UNROLL for (size_t line = 0; line < kTurnBytes; line += 64) {
          Vectors<S>::Prefetch(reinterpret_cast<const std::byte*>(next + line));
        }
      }
    }
  }
};

}  // namespace culet::cpu
