// The model takes no alpha. Dropping it, as the reference does, loses all that is drawn by it.
#pragma once

#include <cstdint>
#include <vector>

#include "media/media_input.h"

namespace culet {

struct AlphaImage {
  Image colours;               // Not multiplied by alpha.
  std::vector<uint8_t> alpha;  // [height, width], or empty if all is opaque.
};

// For a file whose colours are stored multiplied by their alpha.
void DivideByAlpha(AlphaImage& image);

// Blends over white; or, if strokes would vanish on that, over black or a grey. The frames of a
// film keep their ground for as long as it serves.
class Flattener {
 public:
  Image Flatten(AlphaImage image);

 private:
  int ground_ = 255;
};

}  // namespace culet
