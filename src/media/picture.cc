#include "media/picture.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "media/ffmpeg.h"
#include "media/jpeg.h"
#include "media/limits.h"
#include "media/rgb_converter.h"
#include "media/tiff.h"
#include "media/webp.h"

namespace culet {
namespace {

AvPointer<AVPacket> ReadPacket(const MediaFile& file, const PictureHeader& header) {
  AvPointer<AVPacket> packet = Own(Av().av_packet_alloc());
  if (Av().av_new_packet(packet.get(), static_cast<int>(file.size())) < 0) throw std::bad_alloc();
  file.ReadInto(0, {reinterpret_cast<char*>(packet->data), static_cast<size_t>(file.size())});
  // FFmpeg would paint the transparent colour white, where dropping alpha keeps it.
  if (header.gif_flags_offset > 0) packet->data[header.gif_flags_offset] &= ~1;
  // FFmpeg 9 refuses a whole picture for damage to its EXIF data, but skips an unknown chunk.
  if (header.png_exif_offset > 0) packet->data[header.png_exif_offset] = 'x';
  return packet;
}

// Plots and formulas are often one colour throughout, and drawn by their alpha alone.
Image WarnIfBlank(const MediaFile& file, Image image) {
  if (std::equal(image.pixels.begin() + 3, image.pixels.end(), image.pixels.begin())) {
    Warn("{}: the model sees one flat colour, and no transparency; flatten it onto a background",
         file.name());
  }
  return image;
}

// No demuxer sees a picture.
Image DecodeWithFfmpeg(const MediaFile& file, const PictureHeader& header, AVCodecID codec) {
  const AvPointer<AVCodecContext> decoder = NewDecoder(codec, file);
  decoder->max_pixels = kMaxPicturePixels;
  decoder->err_recognition = AV_EF_EXPLODE;
  OpenDecoder(*decoder, file);
  const AvPointer<AVFrame> frame = Own(Av().av_frame_alloc());
  int status = Av().avcodec_send_packet(decoder.get(), ReadPacket(file, header).get());
  if (status >= 0) {
    Av().avcodec_send_packet(decoder.get(), nullptr);
    status = Av().avcodec_receive_frame(decoder.get(), frame.get());
  }
  if (status == AVERROR_PATCHWELCOME) {
    Fail("{}: FFmpeg cannot decode this kind of {}; save it as PNG or JPEG", file.name(),
         decoder->codec->name);
  }
  if (status < 0) {
    Fail("{}: the picture is truncated or damaged: {}", file.name(), AvErrorText(status));
  }
  Image image = RgbConverter().Convert(*frame, file);
  const auto format = static_cast<AVPixelFormat>(frame->format);
  if ((Av().av_pix_fmt_desc_get(format)->flags & AV_PIX_FMT_FLAG_ALPHA) == 0) return image;
  return WarnIfBlank(file, std::move(image));
}

Image DecodeAsStored(const MediaFile& file, const PictureHeader& header) {
  switch (header.format) {
    case PictureFormat::kPng:
      return DecodeWithFfmpeg(file, header, AV_CODEC_ID_PNG);
    case PictureFormat::kGif:
      return DecodeWithFfmpeg(file, header, AV_CODEC_ID_GIF);
    case PictureFormat::kBmp:
      return DecodeWithFfmpeg(file, header, AV_CODEC_ID_BMP);
    case PictureFormat::kWebp:
      return WarnIfBlank(file, DecodeWebp(file));
    case PictureFormat::kTiff:
      return WarnIfBlank(file, DecodeTiff(file));
    case PictureFormat::kJpeg:
      break;
  }
  return DecodeJpeg(file);
}

// A small file can hold a picture that would have the process killed.
void CheckMemory(const MediaFile& file, Size size) {
  constexpr size_t kPeakBytesPerPixel = 11;  // 16-bit RGBA beside its 8-bit RGB.
  constexpr size_t kHarmlessBytes = size_t{128} << 20;
  const size_t needed = kPeakBytesPerPixel * size.pixels();
  if (needed <= kHarmlessBytes) return;
  if (const size_t available = AvailableMemory(); needed > available) {
    Fail("{}: decoding its {}x{} pixels may take {}, but only {} is free; scale it down",
         file.name(), size.width, size.height, HumanBytes(needed), HumanBytes(available));
  }
}

}  // namespace

Image DecodePicture(const MediaFile& file, const PictureHeader& header) {
  CheckMemory(file, header.stored);
  Image image = DecodeAsStored(file, header);
  if (Size{image.width, image.height} != header.stored) {
    Fail("{}: the picture is damaged: its header says {}x{}, but it holds {}x{}", file.name(),
         header.stored.width, header.stored.height, image.width, image.height);
  }
  return header.orientation.Apply(std::move(image));
}

}  // namespace culet
