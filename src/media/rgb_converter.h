// From a decoded frame in any pixel format to 8-bit RGB.
#pragma once

#include "media/ffmpeg.h"
#include "media/tone_map.h"
#include "media/transparency.h"

namespace culet {

// HDR and wide gamuts are mapped to ordinary colours; otherwise 16 bits keep their upper 8. YUV is
// read with the frame's own matrix and range, or with BT.601's limited range if it names none.
class RgbConverter {
 public:
  explicit RgbConverter(DisplayCurve curve) : curve_(curve) {}

  AlphaImage Convert(const AVFrame& frame, const MediaFile& file);

 private:
  void Scale(const AVFrame& frame, const MediaFile& file, AVPixelFormat target, void* out);

  DisplayCurve curve_;
  AvPointer<SwsContext> scaler_;
};

}  // namespace culet
