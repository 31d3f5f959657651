#include "media/orientation.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace culet {

Orientation Orientation::FromExif(int64_t value) {
  return {.transpose = value >= 5 && value <= 8,
          .flip_x = value == 2 || value == 3 || value == 6 || value == 7,
          .flip_y = value == 3 || value == 4 || value == 7 || value == 8};
}

Image Orientation::Apply(Image stored) const {
  if (IsUpright()) return stored;
  const Size size = Apply(Size{stored.width, stored.height});
  Image out = {size.width, size.height, std::vector<uint8_t>(stored.pixels.size())};
  const ptrdiff_t stride = ptrdiff_t{3} * stored.width;
  const ptrdiff_t x_step = transpose ? stride : 3;
  const ptrdiff_t y_step = transpose ? 3 : stride;
  constexpr int kBand = 32;  // Columns at a time, so that a transposition stays in the cache.
  for (int left = 0; left < size.width; left += kBand) {
    const int right = std::min(left + kBand, size.width);
    for (int y = 0; y < size.height; ++y) {
      const uint8_t* from = &stored.pixels[(flip_y ? size.height - 1 - y : y) * y_step];
      uint8_t* to = &out.pixels[size_t{3} * size.width * y];
      for (int x = left; x < right; ++x) {
        std::memcpy(to + 3 * x, from + (flip_x ? size.width - 1 - x : x) * x_step, 3);
      }
    }
  }
  return out;
}

}  // namespace culet
