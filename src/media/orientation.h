// How stored pixels must be turned to stand upright.
#pragma once

#include "media/media_input.h"
#include "media/sizes.h"

namespace culet {

// The transposition comes first.
struct Orientation {
  bool transpose = false;
  bool flip_x = false;
  bool flip_y = false;

  // Values other than 2 to 8 mean upright.
  static Orientation FromExif(int64_t value);

  bool IsUpright() const { return !transpose && !flip_x && !flip_y; }
  Size Apply(Size stored) const { return transpose ? Size{stored.height, stored.width} : stored; }
  Image Apply(Image stored) const;
};

}  // namespace culet
