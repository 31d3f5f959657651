#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "base/token.h"

namespace culet {

// Notices output that repeats one cycle exactly, for longer than a table or a list plausibly would.
class LoopGuard {
 public:
  static constexpr size_t kMaxPeriod = 256;
  static constexpr size_t kMinTokens = 2048;
  static constexpr size_t kMinCycles = 24;

  // Call once for each new token, with all of the output so far.
  bool IsLooping(std::span<const TokenId> output);

 private:
  // By period: how many tokens in a row have equalled the one that far before them.
  std::array<size_t, kMaxPeriod + 1> matches_ = {};
};

}  // namespace culet
