#include "media/picture.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/memory.h"
#include "media/ffmpeg.h"
#include "media/heif.h"
#include "media/jpeg.h"
#include "media/limits.h"
#include "media/resize.h"
#include "media/rgb_converter.h"
#include "media/tiff.h"
#include "media/webp.h"

namespace culet {
namespace {

AvPointer<AVPacket> ReadPacket(const MediaFile& file, const PictureHeader& header) {
  AvPointer<AVPacket> packet = Own(Av().av_packet_alloc());
  if (Av().av_new_packet(packet.get(), static_cast<int>(file.size())) < 0) throw std::bad_alloc();
  file.ReadInto(0, {reinterpret_cast<char*>(packet->data), static_cast<size_t>(file.size())});
  // FFmpeg 9 refuses a whole picture for damage to its EXIF data, but skips an unknown chunk.
  if (header.png_exif_offset > 0) packet->data[header.png_exif_offset] = 'x';
  return packet;
}

// No demuxer sees a picture.
AlphaImage DecodeWithFfmpeg(const MediaFile& file, const PictureHeader& header, AVCodecID codec) {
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
  // The reference ignores a wide gamut too.
  if (!IsHdr(frame->color_trc)) frame->color_primaries = AVCOL_PRI_UNSPECIFIED;
  return RgbConverter(DisplayCurve::kPicture).Convert(*frame, file);
}

AlphaImage DecodeAsStored(const MediaFile& file, const PictureHeader& header, int shrink) {
  switch (header.format) {
    case PictureFormat::kPng:
      return DecodeWithFfmpeg(file, header, AV_CODEC_ID_PNG);
    case PictureFormat::kGif:
      return DecodeWithFfmpeg(file, header, AV_CODEC_ID_GIF);
    case PictureFormat::kBmp:
      return DecodeWithFfmpeg(file, header, AV_CODEC_ID_BMP);
    case PictureFormat::kWebp:
      return WebpFrames(file).Frame(0);
    case PictureFormat::kTiff:
      return DecodeTiff(file);
    case PictureFormat::kHeif:
      return DecodeHeif(file, header.heif, shrink);
    case PictureFormat::kJpeg:
      break;
  }
  return {DecodeJpeg(file, shrink)};
}

// What the decoder divides the sides by. They stay at least twice those of `size`, so that the
// resize still decides how sharp the result is.
int ShrinkFactor(const PictureHeader& header, Size size) {
  constexpr int kMaxShrink = 8;
  const bool may_shrink =
      header.format == PictureFormat::kHeif ||
      (header.format == PictureFormat::kJpeg && header.stored.pixels() > kMaxExactJpegPixels);
  if (!may_shrink) return 1;
  const int spare = std::min(header.size().width / size.width, header.size().height / size.height);
  int shrink = kMaxShrink;
  while (shrink > 1 && 2 * shrink > spare) shrink /= 2;
  return shrink;
}

Size Shrunk(Size size, int shrink) {
  return {DivideUp(size.width, shrink), DivideUp(size.height, shrink)};
}

// Until the pixels are there as 8-bit RGB and alpha, those included.
size_t StoredDecoderBytes(const PictureHeader& header, int shrink) {
  const size_t pixels = header.stored.pixels();
  switch (header.format) {
    case PictureFormat::kJpeg:
      return static_cast<size_t>(header.jpeg_held_bytes * static_cast<double>(pixels)) +
             3 * Shrunk(header.stored, shrink).pixels();
    case PictureFormat::kHeif:
      return HeifDecoderBytes(header.heif, shrink);
    case PictureFormat::kPng:
      return (header.is_deep_png ? 12 : 8) * pixels;
    default:
      return 12 * pixels;  // Beside two canvases of RGBA, or one of 16 bits.
  }
}

// A small file can hold a picture that would have the process killed.
void CheckMemory(const MediaFile& file, Size size, size_t needed) {
  constexpr size_t kHarmlessBytes = size_t{128} << 20;
  if (needed <= kHarmlessBytes) return;
  if (const size_t available = AvailableMemory(); needed > available) {
    Fail("{}: decoding its {}x{} pixels may take {}, but only {} is free; scale it down",
         file.name(), size.width, size.height, HumanBytes(needed), HumanBytes(available));
  }
}

}  // namespace

Image DecodePicture(const MediaFile& file, const PictureHeader& header, Size size) {
  CheckMemory(file, header.stored, PictureDecoderBytes(file, header, size));
  const int shrink = ShrinkFactor(header, size);
  Image image = Flattener().Flatten(DecodeAsStored(file, header, shrink));
  if (Size{image.width, image.height} != Shrunk(header.stored, shrink)) {
    Fail("{}: the picture is damaged: its header says {}x{}, but it holds {}x{}", file.name(),
         header.stored.width, header.stored.height, image.width * shrink, image.height * shrink);
  }
  image = header.orientation.Apply(std::move(image));
  return Resize(std::move(image), size);
}

size_t PictureDecoderBytes(const MediaFile& file, const PictureHeader& header, Size size) {
  const int shrink = ShrinkFactor(header, size);
  const Size decoded = Shrunk(header.size(), shrink);
  const size_t copies = header.orientation.IsUpright() ? 1 : 2;
  return std::max<size_t>(file.size() + StoredDecoderBytes(header, shrink),
                          copies * 3 * decoded.pixels()) +
         ResizeBytes(decoded, size);
}

}  // namespace culet
