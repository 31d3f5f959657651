// What a picture's headers tell, without decoding it or loading FFmpeg.
#pragma once

#include <cstdint>
#include <optional>

#include "media/byte_reader.h"
#include "media/orientation.h"

namespace culet {

enum class PictureFormat : uint8_t { kJpeg, kPng, kWebp, kGif, kBmp, kTiff };

struct PictureHeader {
  PictureFormat format = PictureFormat::kJpeg;
  Size stored;
  Orientation orientation;
  bool has_more = false;  // Frames or pages after the first.
  // Of the byte that can make a colour of the first frame transparent.
  int64_t gif_flags_offset = 0;
  int64_t png_exif_offset = 0;  // Of that chunk's name.
  int64_t end = 0;              // Of a PNG's chunks, or of a GIF's blocks before its trailer.

  Size size() const { return orientation.Apply(stored); }
};

// By content, whatever the name says.
std::optional<PictureFormat> SniffPicture(ByteReader& bytes);

// Refuses what is no picture, is too large, or is truncated as far as headers can show it.
PictureHeader ReadPictureHeader(const MediaFile& file);

}  // namespace culet
