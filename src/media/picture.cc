#include "media/picture.h"

#include <cstring>
#include <string>

#include "base/error.h"
#include "base/machine.h"
#include "base/memory.h"
#include "media/ffmpeg.h"
#include "media/jpeg.h"
#include "media/limits.h"
#include "media/rgb_converter.h"

namespace culet {
namespace {

AVCodecID CodecOf(PictureFormat format) {
  return format == PictureFormat::kPng    ? AV_CODEC_ID_PNG
         : format == PictureFormat::kWebp ? AV_CODEC_ID_WEBP
         : format == PictureFormat::kGif  ? AV_CODEC_ID_GIF
         : format == PictureFormat::kBmp  ? AV_CODEC_ID_BMP
                                          : AV_CODEC_ID_TIFF;
}

// The whole file; but FFmpeg reads no animated WebP, so its first frame becomes a file of its own.
AvPointer<AVPacket> ReadPacket(const MediaFile& file, const PictureHeader& header) {
  std::string start;
  if (header.frame_bytes > 0) {
    start = "RIFF....WEBP";
    for (int i = 0; i < 4; ++i) start[4 + i] = static_cast<char>((header.frame_bytes + 4) >> 8 * i);
  }
  const int64_t bytes = start.empty() ? file.size() : header.frame_bytes;
  if (header.frame_offset + bytes > file.size()) FailTruncated(file);
  AvPointer<AVPacket> packet = Own(Av().av_packet_alloc());
  if (Av().av_new_packet(packet.get(), static_cast<int>(start.size() + bytes)) < 0) {
    throw std::bad_alloc();
  }
  char* data = reinterpret_cast<char*>(packet->data);
  start.copy(data, start.size());
  file.ReadInto(header.frame_offset, {data + start.size(), static_cast<size_t>(bytes)});
  return packet;
}

// No demuxer sees a picture.
Image DecodeWithFfmpeg(const MediaFile& file, const PictureHeader& header) {
  const AvPointer<AVCodecContext> decoder = NewDecoder(CodecOf(header.format), file);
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
  return RgbConverter().Convert(*frame, file);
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
  Image image =
      header.format == PictureFormat::kJpeg ? DecodeJpeg(file) : DecodeWithFfmpeg(file, header);
  if (Size{image.width, image.height} != header.stored) {
    Fail("{}: the picture is damaged: its header says {}x{}, but it holds {}x{}", file.name(),
         header.stored.width, header.stored.height, image.width, image.height);
  }
  return header.orientation.Apply(std::move(image));
}

}  // namespace culet
