#include "media/webp.h"

#include <webp/demux.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>

#include "base/error.h"

namespace culet {

Image DecodeWebp(const MediaFile& file) {
  const std::string bytes = file.Read(0, file.size());
  const WebPData data = {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo info = {};
  uint8_t* rgba = nullptr;
  int milliseconds = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &info) == 0 ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &milliseconds) == 0) {
    Fail("{}: the picture is truncated or damaged", file.name());
  }
  Image image = {static_cast<int>(info.canvas_width), static_cast<int>(info.canvas_height)};
  const size_t pixels = size_t{info.canvas_width} * info.canvas_height;
  image.pixels.resize(3 * pixels);
  for (size_t i = 0; i < pixels; ++i) std::memcpy(&image.pixels[3 * i], rgba + 4 * i, 3);
  return image;
}

}  // namespace culet
