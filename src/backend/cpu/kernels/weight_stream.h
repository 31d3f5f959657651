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
  static constexpr int kFewPasses = 4;

  uintptr_t next = 0;  // A multiple of kTurnBytes.
  uintptr_t due = 0;
  size_t pace = 0;  // Bytes for each Advance().
  bool across_pages = false;

  // For pass `pass` of `passes` over the strip at `strip`, which calls Advance() `steps` times.
  static CULET_INLINE WeightStream ForPass(const PackedMatrix& matrix, const std::byte* strip,
                                           int pass, int passes, int steps) {
    const auto over = [&](size_t offset, size_t bytes) __attribute__((always_inline)) {
      const size_t lead = matrix.fetch_across_pages ? kWindowBytes : 2 * kPageBytes;
      const uintptr_t first = reinterpret_cast<uintptr_t>(strip) + offset + lead;
      return WeightStream{first & ~(kTurnBytes - 1), first, (bytes + steps - 1) / steps,
                          matrix.fetch_across_pages};
    };
    // A few passes are bound by memory, so they share the fetching evenly. They start just far
    // enough in that the first does not overtake it, and end as far into the next strip.
    if (passes <= kFewPasses) {
      const size_t share = matrix.strip_bytes / passes;
      return over((passes - 1 + pass) * share, share);
    }
    // Of many, the first fetches just ahead of itself, and the last fetches the next strip.
    if (pass == 0) return over(0, matrix.strip_bytes);
    return pass == passes - 1 ? over(matrix.strip_bytes, matrix.strip_bytes) : WeightStream{};
  }

  // NOLINTBEGIN(performance-no-int-to-ptr): the addresses run past the weights' end.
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
  // NOLINTEND(performance-no-int-to-ptr)
};

}  // namespace culet::cpu
