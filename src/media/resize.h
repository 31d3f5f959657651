#pragma once

#include <cstddef>

#include "media/media_input.h"
#include "media/sizes.h"

namespace culet {

// Antialiased bicubic, with the bits of torchvision's 8-bit path, which transformers uses.
Image Resize(Image image, Size size);

// What that takes besides its input and its result: a picture with one side of each.
inline size_t ResizeBytes(Size from, Size to) { return size_t{3} * from.height * to.width; }

}  // namespace culet
