#pragma once

#include "media/media_input.h"
#include "media/sizes.h"

namespace culet {

// Antialiased bicubic, with the bits of torchvision's 8-bit path, which transformers uses.
Image Resize(Image image, Size size);

}  // namespace culet
