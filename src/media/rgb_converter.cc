#include "media/rgb_converter.h"

#include <cstring>
#include <span>
#include <vector>

#include "base/error.h"

namespace culet {
namespace {

constexpr size_t kScalerOverrunBytes = 64;  // Its vector stores may pass the end of the last row.

void CopyThroughPalette(const AVFrame& frame, AlphaImage& image) {
  uint8_t* out = image.colours.pixels.data();
  image.alpha.reserve(static_cast<size_t>(frame.width) * frame.height);
  for (ptrdiff_t y = 0; y < frame.height; ++y) {
    const uint8_t* row = frame.data[0] + y * frame.linesize[0];
    for (int x = 0; x < frame.width; ++x) {
      uint32_t argb = 0;
      std::memcpy(&argb, frame.data[1] + sizeof(argb) * row[x], sizeof(argb));
      for (const int shift : {16, 8, 0}) *out++ = static_cast<uint8_t>(argb >> shift);
      image.alpha.push_back(static_cast<uint8_t>(argb >> 24));
    }
  }
}

// To every `pitch`th byte of `out`.
void CopyComponent(const AVFrame& frame, const AVPixFmtDescriptor& format, int index, uint8_t* out,
                   ptrdiff_t pitch) {
  const uint8_t* planes[] = {frame.data[0], frame.data[1], frame.data[2], frame.data[3]};
  const AVComponentDescriptor& component = format.comp[index];
  const int width = frame.width;
  const int depth = component.depth;
  const int invert = frame.format == AV_PIX_FMT_MONOWHITE ? 255 : 0;
  std::vector<uint16_t> values(width);
  for (int y = 0; y < frame.height; ++y, out += pitch * width) {
    if (depth == 8 && component.shift == 0) {
      const ptrdiff_t step = component.step;
      const uint8_t* in = planes[component.plane] + component.offset +
                          ptrdiff_t{y} * frame.linesize[component.plane];
      for (int x = 0; x < width; ++x) out[pitch * x] = in[x * step];
      continue;
    }
    Av().av_read_image_line2(values.data(), planes, frame.linesize, &format, 0, y, index, width,
                             /*read_pal_component=*/0, sizeof(uint16_t));
    for (int x = 0; x < width; ++x) {
      const int value = values[x];
      out[pitch * x] =
          invert ^ (depth >= 8 ? value >> (depth - 8) : value * 255 / ((1 << depth) - 1));
    }
  }
}

}  // namespace

AlphaImage RgbConverter::Convert(const AVFrame& frame, const MediaFile& file) {
  const size_t values = size_t{3} * frame.width * frame.height;
  AlphaImage image = {
      {frame.width, frame.height, std::vector<uint8_t>(values + kScalerOverrunBytes)}};
  uint8_t* out = image.colours.pixels.data();
  const AVPixFmtDescriptor& format =
      *Av().av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  const bool is_integer = (format.flags & (AV_PIX_FMT_FLAG_FLOAT | AV_PIX_FMT_FLAG_BAYER)) == 0 &&
                          format.comp[0].depth <= 16;
  const bool is_grey = format.nb_components < 3;
  const bool has_palette = frame.format == AV_PIX_FMT_PAL8;
  if (has_palette) {
    CopyThroughPalette(frame, image);
  } else if (IsHdr(frame.color_trc) || IsWideGamut(frame.color_primaries)) {
    std::vector<uint16_t> deep(values + kScalerOverrunBytes);
    Scale(frame, file, AV_PIX_FMT_RGB48, deep.data());
    ToneMap(std::span(deep).first(values), frame.color_trc, frame.color_primaries, curve_, out);
  } else if (is_integer && ((format.flags & AV_PIX_FMT_FLAG_RGB) != 0 ||
                            (is_grey && frame.color_range != AVCOL_RANGE_MPEG))) {
    // swscale would dither these, and pass some formats through YUV.
    for (int i = 0; i < 3; ++i) CopyComponent(frame, format, is_grey ? 0 : i, out + i, 3);
  } else {
    Scale(frame, file, AV_PIX_FMT_RGB24, out);
  }
  image.colours.pixels.resize(values);
  if (is_integer && !has_palette && (format.flags & AV_PIX_FMT_FLAG_ALPHA) != 0) {
    image.alpha.resize(values / 3);
    CopyComponent(frame, format, format.nb_components - 1, image.alpha.data(), 1);
  }
  return image;
}

void RgbConverter::Scale(const AVFrame& frame, const MediaFile& file, AVPixelFormat target,
                         void* out) {
  // FFmpeg 9's bilinear filter gives wrong colours at 16 bits.
  const int filter = target == AV_PIX_FMT_RGB24 ? SWS_BILINEAR : SWS_BICUBIC;
  const int flags = filter | SWS_FULL_CHR_H_INT | SWS_ACCURATE_RND | SWS_BITEXACT;
  constexpr int kOne = 1 << 16;
  const auto format = static_cast<AVPixelFormat>(frame.format);
  scaler_.reset(Av().sws_getCachedContext(scaler_.release(), frame.width, frame.height, format,
                                          frame.width, frame.height, target, flags, nullptr,
                                          nullptr, nullptr));
  uint8_t* const planes[4] = {static_cast<uint8_t*>(out)};
  const int strides[4] = {(target == AV_PIX_FMT_RGB24 ? 3 : 6) * frame.width};
  if (scaler_) {
    const bool implies_2020 = frame.colorspace == AVCOL_SPC_UNSPECIFIED && IsHdr(frame.color_trc);
    const int* matrix =
        Av().sws_getCoefficients(implies_2020 ? AVCOL_SPC_BT2020_NCL : frame.colorspace);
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
