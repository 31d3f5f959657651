// TIFF through libtiff, since FFmpeg reads no tiles, no scanner's JPEG and no BigTIFF.
#pragma once

#include <cstdint>

#include "media/media_file.h"
#include "media/transparency.h"

namespace culet {

// Of the first page, as it is written.
struct TiffDirectory {
  uint32_t width = 0;
  uint32_t height = 0;
  uint16_t orientation = 1;  // As in EXIF.
  bool has_more = false;
};

TiffDirectory ReadTiffDirectory(const MediaFile& file);

// The first page as it is stored. Its size must have been checked.
AlphaImage DecodeTiff(const MediaFile& file);

}  // namespace culet
