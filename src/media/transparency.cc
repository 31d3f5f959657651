#include "media/transparency.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace culet {
namespace {

constexpr int kOpaque = 255;

// For each brightness, the summed alpha of the pixels that lie on the ground or border it. What is
// within an opaque shape shows on any ground.
using Outline = std::array<int64_t, 256>;

Outline MeasureOutline(const AlphaImage& image) {
  const size_t width = image.colours.width;
  const size_t height = image.colours.height;
  Outline outline = {};
  for (size_t y = 0; y < height; ++y) {
    const uint8_t* row = &image.alpha[y * width];
    const uint8_t* above = y > 0 ? row - width : row;
    const uint8_t* below = y + 1 < height ? row + width : row;
    for (size_t x = 0; x < width; ++x) {
      const int around =
          above[x] & below[x] & row[x > 0 ? x - 1 : x] & row[std::min(x + 1, width - 1)];
      if ((row[x] & around) == kOpaque) continue;
      const uint8_t* rgb = &image.colours.pixels[3 * (y * width + x)];
      outline[(77 * rgb[0] + 150 * rgb[1] + 29 * rgb[2]) >> 8] += row[x];
    }
  }
  return outline;
}

int ChooseGround(const Outline& outline, int preferred) {
  constexpr int kMinContrast = 48;
  constexpr int kStrayShare = 500;  // One part in this many may vanish.
  const auto lost_on = [&](int ground) {
    int64_t lost = 0;
    for (int level = 0; level < std::ssize(outline); ++level) {
      if (std::abs(level - ground) < kMinContrast) lost += outline[level];
    }
    return lost;
  };
  const int64_t stray = std::accumulate(outline.begin(), outline.end(), int64_t{0}) / kStrayShare;
  // The first of those that lose the least.
  return std::ranges::min({preferred, 255, 0, 128, 192, 64}, {},
                          [&](int ground) { return std::max(lost_on(ground), stray); });
}

}  // namespace

void DivideByAlpha(AlphaImage& image) {
  for (size_t i = 0; i < 3 * image.alpha.size(); ++i) {
    const int alpha = image.alpha[i / 3];
    uint8_t& value = image.colours.pixels[i];
    if (alpha > 0) value = std::min(255, (value * kOpaque + alpha / 2) / alpha);
  }
}

Image Flattener::Flatten(AlphaImage image) {
  const auto is_all = [&](int value) {
    return std::ranges::all_of(image.alpha, [=](int alpha) { return alpha == value; });
  };
  // Screen recorders leave the fourth byte of every pixel at zero.
  if (is_all(kOpaque) || is_all(0)) return std::move(image.colours);
  ground_ = ChooseGround(MeasureOutline(image), ground_);
  uint8_t* value = image.colours.pixels.data();
  for (const int alpha : image.alpha) {
    const int under = ground_ * (kOpaque - alpha) + kOpaque / 2;
    for (int channel = 0; channel < 3; ++channel, ++value) {
      *value = (*value * alpha + under) / kOpaque;
    }
  }
  return std::move(image.colours);
}

}  // namespace culet
