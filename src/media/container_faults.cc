#include "media/container_faults.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/error.h"

namespace culet {
namespace {

constexpr int kMaxTagBytes = 256;

bool StartsTransportStream(ByteReader& bytes, int64_t at) {
  constexpr int kPacketBytes = 188;
  for (int packet = 0; packet < 5; ++packet) {
    if (!bytes.Has(at + packet * kPacketBytes, "G")) return false;
  }
  return true;
}

// Pictures are not among these, since tags hold covers.
bool StartsContainer(ByteReader& bytes, int64_t at) {
  constexpr std::string_view kMarks[] = {
      "\x1A\x45\xDF\xA3", "FLV\x01", "RIFF", "RF64", "riff", "FORM", "caff", "OggS", "fLaC", ".snd",
      kAsfMark,           kMxfMark};
  return std::ranges::any_of(kMarks, [&](std::string_view mark) { return bytes.Has(at, mark); }) ||
         bytes.Has(at + 4, "ftyp") || StartsTransportStream(bytes, at);
}

// MP3 and bare AAC have only the first bits of a frame for a mark, and often a tag before that.
bool StartsMediaFile(ByteReader& bytes, int64_t at) {
  if (bytes.size() - at > kMaxTagBytes && bytes.Has(at, "ID3")) {
    int64_t size = 0;
    for (int i = 6; i < 10; ++i) size = size << 7 | bytes.Byte(at + i);
    at += 10 + size;
  }
  return StartsContainer(bytes, at) || bytes.Has(at, "GIF8") || bytes.Has(at, "\x89PNG") ||
         (bytes.size() - at > kMaxTagBytes && bytes.Big(at, 2) >= 0xFFE2 &&
          bytes.Big(at, 2) < 0xFFFE);
}

[[noreturn]] void FailAnotherStarts(const MediaFile& file, int64_t at) {
  Fail(
      "{}: another file starts at its byte {}, as in files that were joined byte by byte; give "
      "them one by one, or join them with FFmpeg's concat filter",
      file.name(), at);
}

}  // namespace

void RefuseIfAnotherFollows(ByteReader& bytes, int64_t end) {
  if (StartsMediaFile(bytes, end)) FailAnotherStarts(bytes.file(), end);
  if (end % 2 == 1 && StartsContainer(bytes, end + 1)) FailAnotherStarts(bytes.file(), end + 1);
}

void RefuseIfAnotherStartsWithin(const MediaFile& file, int64_t start, int64_t end) {
  ByteReader bytes(file);
  for (int64_t at = std::max<int64_t>(start, 1); at < end; ++at) {
    if (StartsContainer(bytes, at)) FailAnotherStarts(file, at);
  }
}

void FailBroken(const MediaFile& file, int64_t at) {
  RefuseIfEndsInZeros(file);
  Fail(
      "{}: the file is damaged near its byte {} of {}, and a part would be lost; copy it again, or "
      "save what can be read with 'ffmpeg -i FILE mended.mkv'",
      file.name(), at, file.size());
}

void RefuseBreak(ByteReader& bytes, int64_t at) {
  RefuseIfAnotherFollows(bytes, at);
  if (bytes.size() - at > kMaxTagBytes) FailBroken(bytes.file(), at);
}

bool EndsInZeros(const MediaFile& file) {
  constexpr int kTailBytes = 8192;  // More than padding, or a frame of silence.
  return file.size() > kTailBytes &&
         file.Read(file.size() - kTailBytes, kTailBytes).find_first_not_of('\0') ==
             std::string::npos;
}

void RefuseIfEndsInZeros(const MediaFile& file) {
  if (!EndsInZeros(file)) return;
  Fail("{}: the file is truncated: its end is filled with zeros; copy or save it again",
       file.name());
}

}  // namespace culet
