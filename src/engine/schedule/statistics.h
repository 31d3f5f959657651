// What an engine is doing, and has done.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/statistics.h"
#include "base/kv_page.h"

namespace culet {

// These only grow.
struct EngineCounters {
  int64_t steps = 0;
  int64_t finished_requests = 0;  // For any reason, the next two included.
  int64_t failed_requests = 0;
  int64_t cancelled_requests = 0;
  int64_t preemptions = 0;
  int64_t prompt_tokens = 0;  // Of the requests that started: what was asked of the prefix cache.
  int64_t cached_tokens = 0;  // Of those, the ones that it had, in memory or on disk.
  int64_t generated_tokens = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
  int64_t pages_saved = 0;  // To disk.
  int64_t pages_failed = 0;
  int64_t pages_restored = 0;
  int64_t points_lost =
      0;  // Restore points that went unsaved, since the disk was behind or failed.
  AttentionCounters attention;

  EngineCounters& operator+=(const EngineCounters& later);
};

struct EngineStatistics {
  int running = 0;
  int waiting = 0;  // Pre-empted requests too.

  // A page has kPagePositions positions.
  PerKind<int> pages_in_use;   // By running requests.
  PerKind<int> pages_cached;   // For later ones, until the memory is wanted.
  PerKind<int> page_capacity;  // Of each kind, if there were none of the other.
  double kv_usage = 0;         // The share of the room for pages that is in use: 1 is full.
  size_t memory_bytes = 0;     // All that counts against the budget, cached pages included.
  size_t disk_bytes = 0;
  bool disk_is_busy = false;  // Its counts will change without a further step.

  EngineCounters counters;
};

}  // namespace culet
