#pragma once

#include <cstddef>

#include "media/media_file.h"
#include "media/media_input.h"
#include "media/picture_header.h"

namespace culet {

// Upright, opaque, and resized to `size`. Of several frames or pages it is the first.
Image DecodePicture(const MediaFile& file, const PictureHeader& header, Size size);

// The memory that this takes at its peak, besides its result.
size_t PictureDecoderBytes(const MediaFile& file, const PictureHeader& header, Size size);

}  // namespace culet
