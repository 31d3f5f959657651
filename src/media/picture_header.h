// What a picture's headers tell, without decoding it or loading a decoder.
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
  // The chunk that holds an animated WebP's first frame.
  int64_t frame_offset = 0;
  int64_t frame_bytes = 0;

  Size size() const { return orientation.Apply(stored); }
};

// By content, whatever the name says.
std::optional<PictureFormat> SniffPicture(ByteReader& bytes);

// Refuses what is no picture, is too large, or is truncated as far as headers can show it.
PictureHeader ReadPictureHeader(const MediaFile& file);

}  // namespace culet
