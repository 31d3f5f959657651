#include "media/sizes.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "media/mel.h"

namespace culet {
namespace {

constexpr int kTokenSide = 48;
constexpr int kMelFramesPerToken = 4;

}  // namespace

// Both rules keep the reference's order of operations, since its roundings show in the result.
Fit FitToBudget(Size source, int budget) {
  const double factor =
      std::sqrt(double{kTokenSide * kTokenSide} * budget / static_cast<double>(source.pixels()));
  int rows = static_cast<int>(factor * source.height / kTokenSide);
  int columns = static_cast<int>(factor * source.width / kTokenSide);
  if (rows == 0) {
    rows = 1;
    columns = std::clamp(source.width / source.height, 1, budget);
  } else if (columns == 0) {
    columns = 1;
    rows = std::clamp(source.height / source.width, 1, budget);
  }
  return {{kTokenSide * columns, kTokenSide * rows}, rows * columns};
}

Fit FitToArea(Size source, const AreaRule& rule) {
  const double side = rule.token_side;
  const auto pixels = static_cast<double>(source.pixels());
  const auto least = static_cast<double>(rule.min_pixels);
  const auto most = static_cast<double>(rule.max_pixels);
  double rows = std::nearbyint(source.height / side);  // Ties go to even.
  double columns = std::nearbyint(source.width / side);
  if (const double area = rows * columns * side * side; area > most) {
    const double shrink = std::sqrt(pixels / most);
    rows = std::max(1.0, std::floor(source.height / shrink / side));
    columns = std::max(1.0, std::floor(source.width / shrink / side));
  } else if (area < least) {
    const double grow = std::sqrt(least / pixels);
    rows = std::ceil(source.height * grow / side);
    columns = std::ceil(source.width * grow / side);
  }
  return {{static_cast<int>(columns * side), static_cast<int>(rows * side)},
          static_cast<int>(rows * columns)};
}

int ConformerTokens(int64_t samples) { return DivideUp(MelFrames(samples), kMelFramesPerToken); }

int RawAudioTokens(int64_t samples) {
  return static_cast<int>(DivideUp(samples, kMelFramesPerToken * kMelHop));
}

}  // namespace culet
