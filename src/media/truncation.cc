#include "media/truncation.h"

#include <algorithm>
#include <bit>
#include <string>

#include "base/error.h"
#include "media/byte_reader.h"
#include "media/picture_header.h"

namespace culet {
namespace {

// Other boxes may be junk that a phone has appended.
void CheckBoxes(ByteReader& bytes) {
  for (int64_t at = 0; at + 16 <= bytes.size();) {
    int64_t size = bytes.Big(at, 4);
    if (size == 1) size = bytes.Big(at + 9, 7);
    if (size < 8) return;  // 0: to the end of the file.
    if (bytes.Has(at + 4, "mdat") || bytes.Has(at + 4, "moov") || bytes.Has(at + 4, "moof")) {
      bytes.RequireSize(at + size);
    }
    at += size;
  }
}

// The header and the segment: each is an id of 4 bytes, and a size whose first bits give its width.
void CheckMatroska(ByteReader& bytes) {
  int64_t at = 0;
  for (int element = 0; element < 2; ++element) {
    const uint8_t first = bytes.Byte(at + 4);
    const int width = std::countl_zero(first) + 1;
    if (width > 8) return;
    const int64_t size =
        int64_t{first & 0xFF >> width} << 8 * (width - 1) | bytes.Big(at + 5, width - 1);
    if (size == (int64_t{1} << 7 * width) - 1) return;  // Unknown.
    at += 4 + width + size;
    bytes.RequireSize(at);
    if (!bytes.Has(at, "\x18\x53\x80\x67")) return;
  }
}

// Programs that write to a pipe put a size of 0, or one near the largest that fits.
constexpr int64_t kOpenSize32 = 0x7FFF0000;
constexpr int64_t kOpenSize64 = int64_t{1} << 55;  // Of its lower 7 bytes.

void RequireStated(ByteReader& bytes, int64_t start, int64_t size, int64_t open_size) {
  if (size < open_size) bytes.RequireSize(start + size);
}

void CheckRiffChunk(ByteReader& bytes, int64_t at) {
  RequireStated(bytes, at + 8, bytes.Little(at + 4, 4), kOpenSize32);
}

void CheckCaf(ByteReader& bytes) {
  constexpr int kHeaderBytes = 12;
  for (int64_t at = 8; at + kHeaderBytes <= bytes.size();) {
    const int64_t size = bytes.Big(at + 5, 7);
    RequireStated(bytes, at + kHeaderBytes, size, kOpenSize64);
    at += kHeaderBytes + size;
  }
}

// What may follow the sound: a chunk or a tag, perhaps after a pad byte, or padding.
bool IsWaveTrailer(ByteReader& bytes, int64_t at) {
  constexpr int kHarmlessBytes = 4096;
  if (bytes.size() - at < kHarmlessBytes) return true;
  if (at % 2 == 1 && bytes.Byte(at) == 0) ++at;
  const std::string start = bytes.file().Read(at, kHarmlessBytes / 2);
  const auto is_of_name = [](char c) { return c >= '0' && c <= 'z'; };
  return start.find_first_not_of('\0') == std::string::npos ||
         (std::ranges::all_of(start.substr(0, 3), is_of_name) && !start.starts_with("RIFF"));
}

// A recorder that was cut off, or passed 4 GiB, leaves a size that is too small.
void CheckWaveData(ByteReader& bytes, int64_t at) {
  CheckRiffChunk(bytes, at);
  const int64_t size = bytes.Little(at + 4, 4);
  if (size == 0 || size >= kOpenSize32 || IsWaveTrailer(bytes, at + 8 + size)) return;
  Fail(
      "{}: its header gives {} bytes of sound, but {} follow; mend it with 'ffmpeg -ignore_length "
      "1 "
      "-i FILE mended.flac'",
      bytes.file().name(), size, bytes.size() - at - 8);
}

void CheckWave(ByteReader& bytes) {
  for (int64_t at = 12; at + 8 <= bytes.size();) {
    if (bytes.Has(at, "data")) return CheckWaveData(bytes, at);
    at += 8 + bytes.Little(at + 4, 4);
    at += at % 2;
  }
}

// A download that broke off may have its full size, in zeros.
void RefuseZeroTail(ByteReader& bytes) {
  constexpr int kTailBytes = 64;
  const std::string tail =
      bytes.file().Read(std::max<int64_t>(bytes.size() - kTailBytes, 0), kTailBytes);
  if (tail.find_first_not_of('\0') != std::string::npos) return;
  Fail("{}: the file is truncated: its end is filled with zeros; copy or save it again",
       bytes.file().name());
}

// The last page must be whole.
void CheckOgg(ByteReader& bytes) {
  constexpr int64_t kMaxPageBytes = 65307;
  constexpr int kHeaderBytes = 27;
  const int64_t start = std::max<int64_t>(bytes.size() - kMaxPageBytes, 0);
  const size_t found = bytes.file().Read(start, kMaxPageBytes).rfind(std::string("OggS\0", 5));
  if (found == std::string::npos) return RefuseZeroTail(bytes);
  const int64_t table = start + static_cast<int64_t>(found) + kHeaderBytes;
  const int segments = bytes.Byte(table - 1);
  int64_t end = table + segments;
  for (int i = 0; i < segments; ++i) end += bytes.Byte(table + i);
  bytes.RequireSize(end);
  const bool ends_stream = (bytes.Byte(table - kHeaderBytes + 5) & 4) != 0;
  if (!ends_stream && end < bytes.size()) RefuseZeroTail(bytes);
}

}  // namespace

void RefuseIfTruncated(const MediaFile& file) {
  ByteReader bytes(file);
  if (SniffPicture(bytes)) {
    ReadPictureHeader(file);
  } else if (bytes.Has(4, "ftyp") || bytes.Has(4, "moov") || bytes.Has(4, "wide")) {
    CheckBoxes(bytes);
  } else if (bytes.Has(0, "\x1A\x45\xDF\xA3")) {
    CheckMatroska(bytes);
  } else if (bytes.Has(0, "RIFF")) {
    bytes.Has(8, "WAVE") ? CheckWave(bytes) : CheckRiffChunk(bytes, 0);
  } else if (bytes.Has(0, "RF64")) {
    RequireStated(bytes, 8, bytes.Little(20, 7), kOpenSize64);
  } else if (bytes.Has(0, "riff")) {  // Wave64.
    RequireStated(bytes, 0, bytes.Little(16, 7), kOpenSize64);
  } else if (bytes.Has(0, "FORM")) {  // AIFF, whose writers may count a pad byte that they omit.
    RequireStated(bytes, 7, bytes.Big(4, 4), kOpenSize32);
  } else if (bytes.Has(0, "caff")) {
    CheckCaf(bytes);
  } else if (bytes.Has(0, "OggS")) {
    CheckOgg(bytes);
  }
}

}  // namespace culet
