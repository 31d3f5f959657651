#pragma once

#include "media/media_file.h"
#include "media/media_input.h"

namespace culet {

// As stored, with the pixels that Pillow gives. One that ends early is refused. Its sides are
// divided by `shrink`, which is 1, 2, 4 or 8, rounding up.
Image DecodeJpeg(const MediaFile& file, int shrink);

}  // namespace culet
