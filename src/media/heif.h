// HEIC and AVIF, through libheif.
#pragma once

#include <cstddef>

#include "media/heif_layout.h"
#include "media/media_file.h"
#include "media/transparency.h"

namespace culet {

// The primary picture in sRGB: cropped, not yet turned, and with its sides divided by `shrink`,
// rounding up. Its size must have been checked.
AlphaImage DecodeHeif(const MediaFile& file, const HeifLayout& layout, int shrink);

// What that takes at its peak, besides the file.
size_t HeifDecoderBytes(const HeifLayout& layout, int shrink);

}  // namespace culet
