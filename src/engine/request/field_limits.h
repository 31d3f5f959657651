// The bounds of a request's options, for its body and for the command line alike.
#pragma once

#include <cstddef>

namespace culet {

struct RealRange {
  double low;
  double high;
};

inline constexpr RealRange kTemperatureRange = {0, 100};
inline constexpr RealRange kProbabilityRange = {0, 1};
inline constexpr RealRange kPenaltyRange = {-2, 2};  // Of frequency and presence.
inline constexpr RealRange kRepetitionRange = {0.01, 100};
inline constexpr RealRange kBiasRange = {-100, 100};

inline constexpr size_t kMaxStopStrings = 256;
inline constexpr size_t kMaxStopCharacters = 4096;

}  // namespace culet
