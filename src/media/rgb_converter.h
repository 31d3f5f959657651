// From a decoded frame in any pixel format to 8-bit RGB.
#pragma once

#include "media/ffmpeg.h"
#include "media/media_input.h"

namespace culet {

// Alpha is dropped, as the reference does, and 16 bits keep their upper 8. YUV is read with the
// frame's own matrix and range, or with BT.601's limited range if it names none.
class RgbConverter {
 public:
  Image Convert(const AVFrame& frame, const MediaFile& file);

 private:
  void Scale(const AVFrame& frame, const MediaFile& file, Image& image);

  AvPointer<SwsContext> scaler_;
};

}  // namespace culet
