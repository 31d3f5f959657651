#include "engine/schedule/statistics.h"

namespace culet {

EngineCounters& EngineCounters::operator+=(const EngineCounters& later) {
  steps += later.steps;
  finished_requests += later.finished_requests;
  failed_requests += later.failed_requests;
  cancelled_requests += later.cancelled_requests;
  preemptions += later.preemptions;
  prompt_tokens += later.prompt_tokens;
  cached_tokens += later.cached_tokens;
  generated_tokens += later.generated_tokens;
  drafted_tokens += later.drafted_tokens;
  accepted_tokens += later.accepted_tokens;
  pages_saved += later.pages_saved;
  pages_failed += later.pages_failed;
  pages_restored += later.pages_restored;
  points_lost += later.points_lost;
  attention.split_dispatches += later.attention.split_dispatches;
  attention.split_fallbacks += later.attention.split_fallbacks;
  if (later.attention.split_fallbacks > 0) {
    attention.fallback_reason = later.attention.fallback_reason;
  }
  return *this;
}

}  // namespace culet
