// The packets of one stream of a film or a recording.
#pragma once

#include <cstdint>
#include <exception>

#include "media/ffmpeg.h"

namespace culet {

// FFmpeg is given bytes and never a name, only demuxers of self-contained formats, and no way to
// open anything, so that a playlist cannot make it read another file or an address.
class Demuxer {
 public:
  // The container is checked only at the first.
  enum class Opening : uint8_t { kFirst, kAgain };

  // Fails if the file has no stream of this type.
  Demuxer(MediaFile file, AVMediaType type, Opening opening);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  const MediaFile& file() const { return file_; }
  AVFormatContext& format() { return *format_; }
  AVStream& stream() { return *stream_; }

  // The stream that a player would choose, or null. Cover art is no video.
  AVStream* FindStream(AVMediaType type) const;
  AvPointer<AVCodecContext> MakeDecoder(int threads) const;

  // Null at the end. Valid until the next call.
  const AVPacket* NextPacket();
  // To a key frame at or before `timestamp`, as far as the format can tell.
  bool Seek(int64_t timestamp);
  bool SeekToByte(int64_t offset);

  // Once the last packet has been read: tells of other tracks of this type, and of an early end.
  void ReportWhatIsLeftOut() const;

 private:
  static int ReadBytes(void* self, uint8_t* out, int size);
  static int64_t SeekBytes(void* self, int64_t offset, int whence);
  const AVInputFormat* Probe(AVMediaType type);
  void FindStreamInfo();
  bool IsMatroska() const;
  void NoteTime(const AVPacket& packet);
  void Check(int status) const;

  MediaFile file_;
  int64_t position_ = 0;
  std::exception_ptr read_error_;  // Kept while FFmpeg's frames are on the stack.
  AvPointer<AVIOContext> input_;
  AvPointer<AVFormatContext> format_;
  AvPointer<AVPacket> packet_;
  AVStream* stream_ = nullptr;
  double latest_seconds_ = 0;  // The end of any stream's packets so far.
};

}  // namespace culet
