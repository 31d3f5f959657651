#include "media/rgb_converter.h"

#include <cstring>
#include <vector>

#include "base/error.h"

namespace culet {
namespace {

constexpr size_t kScalerOverrunBytes = 64;  // Its vector stores may pass the end of the last row.

void CopyThroughPalette(const AVFrame& frame, Image& image) {
  uint8_t* out = image.pixels.data();
  for (ptrdiff_t y = 0; y < frame.height; ++y) {
    const uint8_t* row = frame.data[0] + y * frame.linesize[0];
    for (int x = 0; x < frame.width; ++x) {
      uint32_t argb = 0;
      std::memcpy(&argb, frame.data[1] + sizeof(argb) * row[x], sizeof(argb));
      for (const int shift : {16, 8, 0}) *out++ = static_cast<uint8_t>(argb >> shift);
    }
  }
}

// For RGB and grey, which swscale would dither, and in some formats pass through YUV.
void CopyChannels(const AVFrame& frame, const AVPixFmtDescriptor& format, Image& image) {
  const uint8_t* planes[] = {frame.data[0], frame.data[1], frame.data[2], frame.data[3]};
  const int width = frame.width;
  const int invert = frame.format == AV_PIX_FMT_MONOWHITE ? 255 : 0;
  std::vector<uint16_t> values(width);
  for (int y = 0; y < frame.height; ++y) {
    for (int channel = 0; channel < 3; ++channel) {
      const int index = format.nb_components < 3 ? 0 : channel;
      const AVComponentDescriptor& component = format.comp[index];
      uint8_t* out = &image.pixels[size_t{3} * width * y + channel];
      if (component.depth == 8 && component.shift == 0) {
        const ptrdiff_t step = component.step;
        const uint8_t* in = planes[component.plane] + component.offset +
                            ptrdiff_t{y} * frame.linesize[component.plane];
        for (int x = 0; x < width; ++x) out[3 * x] = in[x * step];
        continue;
      }
      Av().av_read_image_line2(values.data(), planes, frame.linesize, &format, 0, y, index, width,
                               /*read_pal_component=*/0, sizeof(uint16_t));
      const int depth = component.depth;
      for (int x = 0; x < width; ++x) {
        const int value = values[x];
        out[3 * x] =
            invert ^ (depth >= 8 ? value >> (depth - 8) : value * 255 / ((1 << depth) - 1));
      }
    }
  }
}

}  // namespace

Image RgbConverter::Convert(const AVFrame& frame, const MediaFile& file) {
  const size_t bytes = size_t{3} * frame.width * frame.height;
  Image image = {frame.width, frame.height, std::vector<uint8_t>(bytes + kScalerOverrunBytes)};
  const AVPixFmtDescriptor& format =
      *Av().av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  const bool is_plain = (format.flags & (AV_PIX_FMT_FLAG_FLOAT | AV_PIX_FMT_FLAG_BAYER)) == 0 &&
                        format.comp[0].depth <= 16 &&
                        ((format.flags & AV_PIX_FMT_FLAG_RGB) != 0 ||
                         (format.nb_components < 3 && frame.color_range != AVCOL_RANGE_MPEG));
  if (frame.format == AV_PIX_FMT_PAL8) {
    CopyThroughPalette(frame, image);
  } else if (is_plain) {
    CopyChannels(frame, format, image);
  } else {
    Scale(frame, file, image);
  }
  image.pixels.resize(bytes);
  return image;
}

void RgbConverter::Scale(const AVFrame& frame, const MediaFile& file, Image& image) {
  constexpr int kFlags = SWS_BILINEAR | SWS_FULL_CHR_H_INT | SWS_ACCURATE_RND | SWS_BITEXACT;
  constexpr int kOne = 1 << 16;
  const auto format = static_cast<AVPixelFormat>(frame.format);
  scaler_.reset(Av().sws_getCachedContext(scaler_.release(), frame.width, frame.height, format,
                                          frame.width, frame.height, AV_PIX_FMT_RGB24, kFlags,
                                          nullptr, nullptr, nullptr));
  uint8_t* const planes[4] = {image.pixels.data()};
  const int strides[4] = {3 * frame.width};
  if (scaler_) {
    const int* matrix = Av().sws_getCoefficients(frame.colorspace);
    const int full_range = frame.color_range == AVCOL_RANGE_JPEG ? 1 : 0;
    Av().sws_setColorspaceDetails(scaler_.get(), matrix, full_range, matrix, /*dstRange=*/1,
                                  /*brightness=*/0, /*contrast=*/kOne, /*saturation=*/kOne);
  }
  if (!scaler_ || Av().sws_scale(scaler_.get(), frame.data, frame.linesize, 0, frame.height, planes,
                                 strides) != frame.height) {
    Fail("{}: cannot make RGB of its {}x{} pixels in the format {}", file.name(), frame.width,
         frame.height, Av().av_pix_fmt_desc_get(format)->name);
  }
}

}  // namespace culet
