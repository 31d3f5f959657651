#include "media/webp.h"

#include <webp/demux.h>

#include <cstdint>
#include <cstring>

#include "base/error.h"

namespace culet {

WebpFrames::WebpFrames(const MediaFile& file)
    : file_(file), bytes_(file.Read(0, file.size())), decoder_(nullptr, WebPAnimDecoderDelete) {
  const WebPData data = {reinterpret_cast<const uint8_t*>(bytes_.data()), bytes_.size()};
  decoder_.reset(WebPAnimDecoderNew(&data, nullptr));
  if (!decoder_) FailDamaged();
}

std::vector<double> WebpFrames::Times() const {
  // Browsers show a frame that states next to no time for a tenth of a second.
  constexpr int kNoMilliseconds = 10;
  constexpr int kAssumedMilliseconds = 100;
  WebPIterator frame = {};
  if (WebPDemuxGetFrame(WebPAnimDecoderGetDemuxer(decoder_.get()), 1, &frame) == 0) FailDamaged();
  std::vector<double> times = {0};
  double milliseconds = 0;
  for (bool more = true; more; more = WebPDemuxNextFrame(&frame) != 0) {
    milliseconds += frame.duration > kNoMilliseconds ? frame.duration : kAssumedMilliseconds;
    times.push_back(milliseconds / 1000);
  }
  WebPDemuxReleaseIterator(&frame);
  return times;
}

AlphaImage WebpFrames::Frame(int index) {
  WebPAnimInfo info = {};
  if (WebPAnimDecoderGetInfo(decoder_.get(), &info) == 0) FailDamaged();
  for (int milliseconds = 0; decoded_ <= index; ++decoded_) {
    if (WebPAnimDecoderGetNext(decoder_.get(), &rgba_, &milliseconds) == 0) FailDamaged();
  }
  const size_t pixels = size_t{info.canvas_width} * info.canvas_height;
  AlphaImage image = {{static_cast<int>(info.canvas_width), static_cast<int>(info.canvas_height),
                       std::vector<uint8_t>(3 * pixels)},
                      std::vector<uint8_t>(pixels)};
  for (size_t i = 0; i < pixels; ++i) {
    std::memcpy(&image.colours.pixels[3 * i], rgba_ + 4 * i, 3);
    image.alpha[i] = rgba_[4 * i + 3];
  }
  return image;
}

void WebpFrames::FailDamaged() const {
  Fail("{}: the picture is truncated or damaged", file_.name());
}

}  // namespace culet
