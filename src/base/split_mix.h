// SplitMix64, whose nth number is SplitMix(seed + n * kSplitMixStep).
#pragma once

#include <cstdint>

namespace culet {

inline constexpr uint64_t kSplitMixStep = 0x9E3779B97F4A7C15;

constexpr uint64_t SplitMix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

}  // namespace culet
