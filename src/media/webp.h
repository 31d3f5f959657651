#pragma once

#include "media/media_file.h"
#include "media/media_input.h"

namespace culet {

// As stored, with the pixels that Pillow gives; of an animation, which FFmpeg cannot read, the
// first frame. Its size must have been checked.
Image DecodeWebp(const MediaFile& file);

}  // namespace culet
