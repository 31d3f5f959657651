#include "media/container_check.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "media/byte_reader.h"
#include "media/container_faults.h"
#include "media/ffmpeg.h"
#include "media/picture_header.h"

namespace culet {
namespace {

// Following every record reads most of a file.
constexpr int64_t kMaxFollowedBytes = int64_t{256} << 20;

// Programs that write to a pipe put a size of 0, or one near the largest that fits.
constexpr int64_t kOpenSize32 = 0x7FFF0000;
constexpr int64_t kOpenSize64 = int64_t{1} << 55;  // Of its lower 7 bytes.

void RequireStated(ByteReader& bytes, int64_t start, int64_t size, int64_t open_size) {
  if (size >= open_size) return;
  bytes.RequireSize(start + size);
  if (size > 0) RefuseIfAnotherFollows(bytes, start + size);
}

void CheckBoxes(ByteReader& bytes) {
  bool awaits_fragments = false;  // Nothing else says where those are.
  for (int64_t at = 0; at + 16 <= bytes.size();) {
    if (at > 0 && bytes.Has(at + 4, "ftyp")) RefuseIfAnotherFollows(bytes, at);
    int64_t size = bytes.Big(at, 4);
    if (size == 1) size = bytes.Big(at + 9, 7);
    if (bytes.Has(at + 4, "mdat") || bytes.Has(at + 4, "moov") || bytes.Has(at + 4, "moof")) {
      if (size == 0) return;  // To the end of the file.
      bytes.RequireSize(at + size);
    }
    if (size < 8 || at + size > bytes.size()) {
      return awaits_fragments ? RefuseBreak(bytes, at) : RefuseIfAnotherFollows(bytes, at);
    }
    if (bytes.Has(at + 4, "moof")) awaits_fragments = true;
    if (bytes.Has(at + 4, "mfra")) awaits_fragments = false;
    at += size;
  }
}

struct MatroskaElement {
  int64_t id = 0;
  int64_t start = 0;  // Of its content.
  std::optional<int64_t> end;
};

// An id and a size, whose first bits give their widths.
std::optional<MatroskaElement> ReadMatroskaElement(ByteReader& bytes, int64_t at) {
  const int id_width = std::countl_zero(bytes.Byte(at)) + 1;
  if (id_width > 4 || at + id_width >= bytes.size()) return std::nullopt;
  const int64_t id = bytes.Big(at, id_width);
  const uint8_t first = bytes.Byte(at + id_width);
  const int width = std::countl_zero(first) + 1;
  const int64_t start = at + id_width + width;
  if (width > 8 || start > bytes.size()) return std::nullopt;
  const int64_t size =
      int64_t{first & 0xFF >> width} << 8 * (width - 1) | bytes.Big(at + id_width + 1, width - 1);
  if (size == (int64_t{1} << 7 * width) - 1) return MatroskaElement{id, start};
  return MatroskaElement{id, start, start + size};
}

// Cues, tags and the like; then blocks and whatever else a cluster holds; then filler.
bool IsMatroskaLeaf(int64_t id) {
  constexpr int64_t kIds[] = {0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469,
                              0x1043A770, 0x1254C367, 0x1B538667, 0xA3,       0xA0,
                              0xE7,       0xA7,       0xAB,       0xAF,       0x5854,
                              0xEC,       0xBF};
  return std::ranges::count(kIds, id) > 0;
}

// A live recording may break off anywhere, so only an `end` that is known bounds its elements.
void CheckClusters(ByteReader& bytes, int64_t at, std::optional<int64_t> end) {
  constexpr int64_t kCluster = 0x1F43B675;
  int64_t cluster_end = 0;
  while (at < end.value_or(bytes.size())) {
    const std::optional<MatroskaElement> element = ReadMatroskaElement(bytes, at);
    if (!element) return RefuseBreak(bytes, at);
    const bool is_cluster = element->id == kCluster;
    const std::optional<int64_t> bound = at < cluster_end ? cluster_end : end;
    if ((!is_cluster && !(IsMatroskaLeaf(element->id) && element->end)) ||
        (bound && element->end > bound)) {
      return RefuseBreak(bytes, at);
    }
    if (is_cluster) cluster_end = element->end.value_or(0);
    at = is_cluster ? element->start : *element->end;
  }
}

void CheckMatroska(ByteReader& bytes, bool follow) {
  constexpr int64_t kSegment = 0x18538067;
  std::optional<MatroskaElement> element = ReadMatroskaElement(bytes, 0);
  while (element && element->id != kSegment && element->end) {
    element = ReadMatroskaElement(bytes, *element->end);
  }
  if (!element || element->id != kSegment) return;  // FFmpeg refuses it.
  if (element->end) {
    bytes.RequireSize(*element->end);
    RefuseIfAnotherFollows(bytes, *element->end);
  }
  if (follow || !element->end) CheckClusters(bytes, element->start, element->end);
}

// Nothing states its length, so it is followed whatever that is.
void CheckFlv(ByteReader& bytes) {
  constexpr int kHeaderBytes = 11;
  constexpr int kFooterBytes = 4;
  enum : uint8_t { kSound = 8, kVideo = 9, kData = 15, kScript = 18 };
  for (int64_t at = bytes.Big(5, 4) + kFooterBytes; at + kHeaderBytes <= bytes.size();) {
    const int type = bytes.Byte(at) & 0x1F;
    const bool is_known = type == kSound || type == kVideo || type == kData || type == kScript;
    if (!is_known || bytes.Big(at + 8, 3) != 0) return RefuseBreak(bytes, at);
    at += kHeaderBytes + bytes.Big(at + 1, 3) + kFooterBytes;
  }
}

// A recording may start within a packet, and cameras and satellites lengthen each. A camera's clock
// can spell the mark of a packet for a while, so the longest of a few chains counts.
void CheckTransportStream(ByteReader& bytes) {
  constexpr int kPacketsToAgree = 8;
  constexpr int kMaxChains = 4;
  constexpr int kMaxStart = 4096;
  int chains = 0;
  int64_t reach = 0;
  for (int start = 0; start < kMaxStart && chains < kMaxChains && reach < bytes.size(); ++start) {
    for (const int stride : {188, 192, 204}) {
      int64_t at = start;
      while (bytes.Has(at, "G")) at += stride;
      if (at < start + kPacketsToAgree * stride) continue;
      ++chains;
      reach = std::max(reach, at);
    }
  }
  if (chains > 0) RefuseBreak(bytes, reach);
}

// "00dc", "01wb" and the like hold a stream's packets.
bool IsAviChunk(ByteReader& bytes, int64_t at) {
  if (at + 8 > bytes.size()) return false;
  const auto is_digit = [&](int i) {
    return bytes.Byte(at + i) >= '0' && bytes.Byte(at + i) <= '9';
  };
  return (is_digit(0) && is_digit(1)) || bytes.Has(at, "ix") || bytes.Has(at, "idx1") ||
         bytes.Has(at, "JUN") || bytes.Has(at, "LIST");
}

void CheckAviPackets(ByteReader& bytes, int64_t at, int64_t end) {
  while (at + 8 <= end) {
    if (!IsAviChunk(bytes, at)) return RefuseBreak(bytes, at);
    const int64_t size = bytes.Has(at, "LIST") ? 4 : bytes.Little(at + 4, 4);
    at += 8 + size;
    // Some writers leave out the pad byte.
    if (size % 2 == 1 && (IsAviChunk(bytes, at + 1) || !IsAviChunk(bytes, at))) ++at;
  }
}

// Past 1 GiB a file goes on in further chunks, each with a list of packets.
void CheckAvi(ByteReader& bytes, bool follow) {
  for (int64_t at = 0;;) {
    const int64_t size = bytes.Little(at + 4, 4);
    const bool is_open = size == 0 || size >= kOpenSize32;
    const int64_t end = is_open ? bytes.size() : at + 8 + size;
    bytes.RequireSize(end);
    for (at += 12; follow && at + 12 <= end;) {
      const int64_t next = at + 8 + bytes.Little(at + 4, 4);
      if (bytes.Has(at, "LIST") && bytes.Has(at + 8, "movi")) {
        CheckAviPackets(bytes, at + 12, is_open ? end : std::min(next, end));
        break;
      }
      at = next + next % 2;
    }
    at = end + end % 2;
    if (!bytes.Has(at + 8, "AVIX")) return RefuseIfAnotherFollows(bytes, end);
  }
}

void CheckAnimation(ByteReader& bytes) {
  const PictureHeader header = ReadPictureHeader(bytes.file());
  if (header.format != PictureFormat::kGif) return RefuseIfAnotherFollows(bytes, header.end);
  if (!bytes.Has(header.end, ";")) return RefuseBreak(bytes, header.end);
  RefuseIfAnotherFollows(bytes, header.end + 1);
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
         std::ranges::all_of(start.substr(0, 3), is_of_name);
}

// A recorder that was cut off, or passed 4 GiB, leaves a size that is too small.
void CheckWaveData(ByteReader& bytes, int64_t at) {
  const int64_t size = bytes.Little(at + 4, 4);
  RequireStated(bytes, at + 8, size, kOpenSize32);
  if (size == 0 || size >= kOpenSize32) return;
  if (IsWaveTrailer(bytes, at + 8 + size)) {
    return RefuseIfAnotherFollows(bytes, std::max(at + 8 + size, 8 + bytes.Little(4, 4)));
  }
  Fail(
      "{}: its header gives {} bytes of sound, but {} follow; mend it with "
      "'ffmpeg -ignore_length 1 -i FILE mended.flac'",
      bytes.file().name(), size, bytes.size() - at - 8);
}

void CheckWave(ByteReader& bytes) {
  for (int64_t at = 12; at + 8 <= bytes.size();) {
    if (bytes.Has(at, "data")) return CheckWaveData(bytes, at);
    at += 8 + bytes.Little(at + 4, 4);
    at += at % 2;
  }
}

// Objects of a GUID and a size: the header, the packets, and perhaps indexes. A broadcast gives its
// packets no size.
void CheckAsf(ByteReader& bytes) {
  constexpr int kEmptyDataBytes = 50;
  const int64_t data = bytes.Little(16, 7);
  const int64_t size = bytes.Little(data + 16, 7);
  if (size <= kEmptyDataBytes || size >= kOpenSize64) return;
  bytes.RequireSize(data + size);
  for (int64_t at = data + size; at + 24 <= bytes.size();) {
    RefuseIfAnotherFollows(bytes, at);
    const int64_t index_size = bytes.Little(at + 16, 7);
    if (index_size < 24) return;
    at += index_size;
  }
}

// Records of a 16-byte key, a length whose first byte may give its width, and a value.
void CheckMxf(ByteReader& bytes) {
  constexpr int kKeyBytes = 16;
  for (int64_t at = 0; at < bytes.size();) {
    if (!bytes.Has(at, "\x06\x0E\x2B\x34")) return RefuseBreak(bytes, at);
    if (at > 0) RefuseIfAnotherFollows(bytes, at);
    const int first = bytes.Byte(at + kKeyBytes);
    const int width = first < 0x80 ? 0 : first - 0x80;
    const int read = std::min(width, 7);
    at += kKeyBytes + 1 + width;
    at += first < 0x80 ? first : bytes.Big(at - read, read);
    bytes.RequireSize(at);
  }
}

bool MatchesItsChecksum(std::string page) {
  constexpr int kChecksumOffset = 22;
  uint32_t stated = 0;
  for (int i = 0; i < 4; ++i) {
    stated = stated << 8 | static_cast<uint8_t>(std::exchange(page[kChecksumOffset + i], 0));
  }
  return stated == Av().av_crc(Av().av_crc_get_table(AV_CRC_32_IEEE), 0,
                               reinterpret_cast<const uint8_t*>(page.data()), page.size());
}

// Streams may follow one another, and a tag may follow each.
void CheckOgg(ByteReader& bytes) {
  constexpr int kHeaderBytes = 27;
  constexpr int kMaxPageBytes = 65307;  // As far as FFmpeg looks for the next.
  bool has_ended = false;
  for (int64_t at = 0; at < bytes.size();) {
    if (!bytes.Has(at, "OggS")) {
      if (!has_ended) return RefuseBreak(bytes, at);
      RefuseIfAnotherFollows(bytes, at);
      const size_t skipped = bytes.file().Read(at, kMaxPageBytes).find("OggS");
      if (skipped == std::string::npos) return;
      at += static_cast<int64_t>(skipped);
    }
    const int segments = bytes.Byte(at + kHeaderBytes - 1);
    int64_t size = kHeaderBytes + segments;
    for (int i = 0; i < segments; ++i) size += bytes.Byte(at + kHeaderBytes + i);
    bytes.RequireSize(at + size);
    if (!MatchesItsChecksum(bytes.file().Read(at, size))) FailBroken(bytes.file(), at);
    has_ended = (bytes.Byte(at + 5) & 4) != 0;
    at += size;
  }
}

}  // namespace

void CheckContainer(const MediaFile& file, std::string_view format, bool will_be_read_whole) {
  ByteReader bytes(file);
  const bool follow = will_be_read_whole || file.size() <= kMaxFollowedBytes || EndsInZeros(file);
  if (format.starts_with("mov")) {
    CheckBoxes(bytes);
  } else if (format == "mpegts") {
    if (follow) CheckTransportStream(bytes);
  } else if (format == "gif" || format == "apng") {
    CheckAnimation(bytes);
  } else if (bytes.Has(0, "\x1A\x45\xDF\xA3")) {
    CheckMatroska(bytes, follow);
  } else if (bytes.Has(0, "FLV")) {
    CheckFlv(bytes);
  } else if (bytes.Has(0, "RIFF")) {
    bytes.Has(8, "WAVE") ? CheckWave(bytes) : CheckAvi(bytes, follow);
  } else if (bytes.Has(0, "RF64")) {
    RequireStated(bytes, 8, bytes.Little(20, 7), kOpenSize64);
  } else if (bytes.Has(0, "riff")) {  // Wave64.
    RequireStated(bytes, 0, bytes.Little(16, 7), kOpenSize64);
  } else if (bytes.Has(0, "FORM")) {  // AIFF, whose writers may count a pad byte that they omit.
    RequireStated(bytes, 7, bytes.Big(4, 4), kOpenSize32);
    RefuseIfAnotherFollows(bytes, 8 + bytes.Big(4, 4));
  } else if (bytes.Has(0, "caff")) {
    CheckCaf(bytes);
  } else if (bytes.Has(0, "OggS")) {
    CheckOgg(bytes);
  } else if (bytes.Has(0, ".snd")) {
    RequireStated(bytes, bytes.Big(4, 4), bytes.Big(8, 4), kOpenSize32);
  } else if (bytes.Has(0, kAsfMark)) {
    CheckAsf(bytes);
  } else if (bytes.Has(0, kMxfMark)) {
    if (follow) CheckMxf(bytes);
  }
}

}  // namespace culet
