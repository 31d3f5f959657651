#pragma once

#include "media/media_file.h"
#include "media/media_input.h"
#include "media/picture_header.h"

namespace culet {

// Upright, and of `header.size()`. Of several frames or pages it is the first.
Image DecodePicture(const MediaFile& file, const PictureHeader& header);

}  // namespace culet
