// The log-mel features that the conformer reads.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace culet {

inline constexpr int kMelBins = 128;
inline constexpr int kMelHop = 160;  // Samples from one frame to the next: 10 ms.

constexpr int MelFrames(int64_t samples) {
  return samples > 0 ? static_cast<int>((samples - 1) / kMelHop) : 0;
}

// [MelFrames(samples.size()), kMelBins], from mono sound at 16 kHz.
std::vector<float> LogMel(std::span<const float> samples);

}  // namespace culet
