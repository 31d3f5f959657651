// What a picture's headers tell, without decoding it or loading FFmpeg.
#pragma once

#include <cstdint>
#include <optional>

#include "media/byte_reader.h"
#include "media/heif_layout.h"
#include "media/orientation.h"

namespace culet {

enum class PictureFormat : uint8_t { kJpeg, kPng, kWebp, kGif, kBmp, kTiff, kHeif };

struct PictureHeader {
  PictureFormat format = PictureFormat::kJpeg;
  Size stored;
  Orientation orientation;
  bool has_more = false;     // Frames or pages after the first.
  bool is_deep_png = false;  // Of 16 bits.
  // For each pixel. A JPEG in several scans, as a progressive one is, is held whole until its last.
  double jpeg_held_bytes = 0;
  HeifLayout heif;
  int64_t png_exif_offset = 0;  // Of that chunk's name.
  int64_t end = 0;              // Of a PNG's chunks, or of a GIF's blocks before its trailer.

  Size size() const { return orientation.Apply(stored); }
};

// By content, whatever the name says.
std::optional<PictureFormat> SniffPicture(ByteReader& bytes);

// Refuses what is no picture, is too large, or is truncated as far as headers can show it.
PictureHeader ReadPictureHeader(const MediaFile& file);

}  // namespace culet
