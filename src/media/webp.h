// WebP through libwebp, since FFmpeg reads no animation.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "media/media_file.h"
#include "media/transparency.h"

struct WebPAnimDecoder;

namespace culet {

// Frames as stored, with the pixels that Pillow gives. The size must have been checked.
class WebpFrames {
 public:
  explicit WebpFrames(const MediaFile& file);
  WebpFrames(const WebpFrames&) = delete;
  WebpFrames& operator=(const WebpFrames&) = delete;

  // When each frame starts, in seconds; and then when the last one ends.
  std::vector<double> Times() const;
  // `index` must not fall from one call to the next.
  AlphaImage Frame(int index);

 private:
  [[noreturn]] void FailDamaged() const;

  MediaFile file_;
  std::string bytes_;
  std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder_;
  int decoded_ = 0;
  uint8_t* rgba_ = nullptr;  // The decoder's.
};

}  // namespace culet
