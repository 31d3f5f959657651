// What the boxes of a HEIC or AVIF file tell of its primary picture. libheif 1.15 keeps these to
// itself, and would turn and crop a picture in a second copy at its full size.
#pragma once

#include <cstdint>
#include <string>

#include "media/byte_reader.h"
#include "media/orientation.h"

namespace culet {

struct HeifLayout {
  // As they are written, and so not yet known to be sane.
  int64_t full_width = 0;
  int64_t full_height = 0;
  int64_t left = 0;  // These four are the part that is shown, before it is turned.
  int64_t top = 0;
  int64_t width = 0;
  int64_t height = 0;
  Orientation orientation;

  // These four are of all its items: tiles, alpha, thumbnails and the rest.
  int64_t largest_item_pixels = 0;
  int64_t largest_coded_pixels = 0;
  bool is_deep = false;  // Over 8 bits.
  bool has_alpha = false;

  // Bytes to put in the place of its list of references, which leave out all that the primary
  // picture does not need. libheif before 1.18 refuses those of iOS 18's photographs.
  int64_t references_offset = 0;
  std::string plain_references;

  int pictures = 0;  // That stand alone: several in a burst.
  bool is_tiled = false;
  bool is_animated = false;
  int64_t end = 0;  // Of its boxes. Phones append notes of their own.
};

bool IsHeif(ByteReader& bytes);
bool IsHeifSequence(ByteReader& bytes);

HeifLayout ReadHeifLayout(ByteReader& bytes);

}  // namespace culet
