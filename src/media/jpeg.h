#pragma once

#include "media/media_file.h"
#include "media/media_input.h"

namespace culet {

// As stored, with the pixels that Pillow gives. One that ends early is refused.
Image DecodeJpeg(const MediaFile& file);

}  // namespace culet
