#include "engine/generate/loop_guard.h"

#include <algorithm>

namespace culet {

bool LoopGuard::IsLooping(std::span<const TokenId> output) {
  bool looping = false;
  for (size_t period = 1; period <= kMaxPeriod && period < output.size(); ++period) {
    size_t& matches = matches_[period];
    matches = output.back() == output[output.size() - 1 - period] ? matches + 1 : 0;
    looping |= matches + period >= std::max(kMinTokens, kMinCycles * period);
  }
  return looping;
}

}  // namespace culet
