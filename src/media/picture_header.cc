#include "media/picture_header.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/memory.h"
#include "media/limits.h"
#include "media/tiff.h"

namespace culet {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExifPrefix = "Exif\0\0"sv;
constexpr int64_t kMaxExifBytes = 1
                                  << 16;  // The standard's limit, past which libexif reads nothing.

// A header as it is written: its sides are not yet known to be sane.
struct Found : PictureHeader {
  int64_t width = 0;
  int64_t height = 0;
};

// Damage to EXIF data is common, and viewers then show the picture as it is stored.
Orientation ReadExif(ByteReader& bytes, int64_t start, int64_t end) {
  bytes.RequireSize(end);
  std::string block = bytes.file().Read(start, std::clamp<int64_t>(end - start, 0, kMaxExifBytes));
  if (!block.starts_with(kExifPrefix)) block.insert(0, kExifPrefix);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(exif_data_new(), exif_data_unref);
  if (!exif) throw std::bad_alloc();
  exif_data_unset_option(exif.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // It would edit tags.
  exif_data_load_data(exif.get(), reinterpret_cast<const uint8_t*>(block.data()), block.size());
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < 2) return {};
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  return Orientation::FromExif(entry->format == EXIF_FORMAT_LONG
                                   ? exif_get_long(entry->data, order)
                                   : exif_get_short(entry->data, order));
}

// Two bytes for each sample. `at` is a frame's list of components, which may be subsampled.
double CoefficientBytes(ByteReader& bytes, int64_t at, int64_t end) {
  int samples = 0;
  int most = 1;
  for (; at + 3 <= end; at += 3) {
    const int factors = bytes.Byte(at + 1);
    const int count = (factors >> 4) * (factors & 15);
    samples += count;
    most = std::max(most, count);
  }
  return 2.0 * samples / most;
}

Found ReadJpeg(ByteReader& bytes) {
  enum : uint8_t { kHuffman = 0xC4, kArithmetic = 0xCC, kScan = 0xDA, kApp1 = 0xE1 };
  Found found;
  bool has_exif = false;
  int64_t components = 0;
  bool is_progressive = false;
  for (int64_t at = 2;;) {
    const int marker = bytes.Byte(at) == 0xFF ? bytes.Byte(at + 1) : 0;
    if (marker == kScan) {
      const bool has_all = at + 4 < bytes.size() && bytes.Byte(at + 4) == components;
      if (has_all && !is_progressive) found.jpeg_held_bytes = 0;
      return found;
    }
    if (marker < 0xC0 || marker == 0xFF || (marker >= 0xD0 && marker < kScan)) {
      ++at;  // Padding, stray bytes, or a marker with no segment.
      continue;
    }
    const int64_t end = at + 2 + bytes.Big(at + 2, 2);
    if (marker < 0xD0 && marker != kHuffman && marker != kArithmetic) {
      found.height = bytes.Big(at + 5, 2);
      found.width = bytes.Big(at + 7, 2);
      components = (end - at - 10) / 3;
      is_progressive = (marker & 3) == 2;
      found.jpeg_held_bytes = CoefficientBytes(bytes, at + 10, end);
    } else if (marker == kApp1 && !has_exif && bytes.Has(at + 4, kExifPrefix)) {
      found.orientation = ReadExif(bytes, at + 4, end);
      has_exif = true;
    }
    at = end;
  }
}

// Before the rest is read, so that the header of a huge picture is refused as that.
void CheckSides(const MediaFile& file, const Found& found) {
  if (found.width <= 0 || found.height <= 0) {
    Fail("{}: the picture is damaged: its header gives no size", file.name());
  }
  if (found.width > kMaxPicturePixels / found.height) {
    Fail("{}: the picture has {}x{} pixels, over the limit of {} million; scale it down",
         file.name(), found.width, found.height, kMaxPicturePixels / 1'000'000);
  }
  if (found.width > kMaxPictureSide || found.height > kMaxPictureSide) {
    Fail("{}: the picture has {}x{} pixels, over the limit of {} a side; scale it down",
         file.name(), found.width, found.height, kMaxPictureSide);
  }
}

Found ReadPng(ByteReader& bytes) {
  Found found;
  found.width = bytes.Big(16, 4);
  found.height = bytes.Big(20, 4);
  CheckSides(bytes.file(), found);
  found.is_deep_png = bytes.Byte(24) > 8;
  int64_t at = 8;
  while (!bytes.Has(at + 4, "IEND")) {
    const int64_t end = at + 8 + bytes.Big(at, 4);
    if (bytes.Has(at + 4, "eXIf")) {
      found.orientation = ReadExif(bytes, at + 8, end);
      found.png_exif_offset = at + 4;
    }
    if (bytes.Has(at + 4, "acTL")) found.has_more = bytes.Big(at + 8, 4) > 1;
    at = end + 4;
  }
  found.end = at + 12;
  return found;
}

Found ReadWebp(ByteReader& bytes) {
  constexpr int kSideMask = 0x3FFF;
  const int64_t file_end = 8 + bytes.Little(4, 4);
  bytes.RequireSize(file_end);
  Found found;
  if (bytes.Has(12, "VP8X")) {
    found.width = bytes.Little(24, 3) + 1;
    found.height = bytes.Little(27, 3) + 1;
  } else if (bytes.Has(12, "VP8L")) {
    found.width = (bytes.Little(21, 4) & kSideMask) + 1;
    found.height = (bytes.Little(21, 4) >> 14 & kSideMask) + 1;
  } else if (bytes.Has(12, "VP8 ")) {
    found.width = bytes.Little(26, 2) & kSideMask;
    found.height = bytes.Little(28, 2) & kSideMask;
  }
  int64_t frames = 0;
  for (int64_t at = 12; at + 8 <= file_end;) {
    const int64_t end = at + 8 + bytes.Little(at + 4, 4);
    if (bytes.Has(at, "ANMF")) found.has_more = ++frames > 1;
    if (bytes.Has(at, "EXIF")) found.orientation = ReadExif(bytes, at + 8, end);
    at = end + end % 2;
  }
  return found;
}

Found ReadGif(ByteReader& bytes) {
  const auto palette_bytes = [](int flags) { return (flags & 0x80) != 0 ? 6 << (flags & 7) : 0; };
  Found found;
  found.width = bytes.Little(6, 2);
  found.height = bytes.Little(8, 2);
  CheckSides(bytes.file(), found);
  int64_t frames = 0;
  int64_t at = 13 + palette_bytes(bytes.Byte(10));
  // Some writers leave out the trailer, but only that tells that an animation is whole.
  while (frames != 1 || at < bytes.size()) {
    if (bytes.Byte(at) == ',') {
      at += 11 + palette_bytes(bytes.Byte(at + 9));
      ++frames;
    } else if (bytes.Byte(at) == '!') {
      at += 2;
    } else {
      break;
    }
    while (const int length = bytes.Byte(at++)) at += length;
  }
  found.has_more = frames > 1;
  found.end = at;
  return found;
}

Found ReadBmp(ByteReader& bytes) {
  constexpr int kOldHeaderBytes = 12;
  Found found;
  if (bytes.Little(14, 4) == kOldHeaderBytes) {
    found.width = bytes.Little(18, 2);
    found.height = bytes.Little(20, 2);
    return found;
  }
  found.width = static_cast<int32_t>(bytes.Little(18, 4));
  found.height = std::abs(int64_t{static_cast<int32_t>(bytes.Little(22, 4))});  // < 0: top first.
  CheckSides(bytes.file(), found);
  const int64_t compression = bytes.Little(30, 4);
  const int64_t row_bytes = (found.width * bytes.Little(28, 2) + 7) / 8;
  const bool run_length = compression == 1 || compression == 2;
  bytes.RequireSize(bytes.Little(10, 4) +
                    (run_length ? bytes.Little(34, 4) : row_bytes * found.height));
  return found;
}

Found ReadTiff(ByteReader& bytes) {
  const TiffDirectory directory = ReadTiffDirectory(bytes.file());
  Found found;
  found.width = directory.width;
  found.height = directory.height;
  found.orientation = Orientation::FromExif(directory.orientation);
  found.has_more = directory.has_more;
  return found;
}

Found ReadHeif(ByteReader& bytes) {
  Found found;
  found.heif = ReadHeifLayout(bytes);
  found.width = found.heif.full_width;
  found.height = found.heif.full_height;
  CheckSides(bytes.file(), found);
  if (found.heif.largest_item_pixels > kMaxPicturePixels) {
    Fail("{}: a part of the picture has {} pixels, over the limit of {} million; save it as JPEG",
         bytes.file().name(), found.heif.largest_item_pixels, kMaxPicturePixels / 1'000'000);
  }
  found.width = found.heif.width;
  found.height = found.heif.height;
  found.orientation = found.heif.orientation;
  found.has_more = found.heif.is_animated;
  return found;
}

std::string DescribeOther(ByteReader& bytes) {
  if (bytes.Has(0, "%PDF"))
    return fmt::format("a PDF, which is given as a document ({})", Spell("pdf"));
  if (bytes.Has(4, "ftyp") || bytes.Has(0, "\x1A\x45\xDF\xA3"))
    return fmt::format("a video (see {})", Spell("video"));
  if (bytes.Has(0, "<")) return "markup, such as SVG or a web page; render it as PNG";
  return "something else";
}

Found ReadFormat(PictureFormat format, ByteReader& bytes) {
  switch (format) {
    case PictureFormat::kJpeg:
      return ReadJpeg(bytes);
    case PictureFormat::kPng:
      return ReadPng(bytes);
    case PictureFormat::kWebp:
      return ReadWebp(bytes);
    case PictureFormat::kGif:
      return ReadGif(bytes);
    case PictureFormat::kBmp:
      return ReadBmp(bytes);
    case PictureFormat::kHeif:
      return ReadHeif(bytes);
    case PictureFormat::kTiff:
      break;
  }
  return ReadTiff(bytes);
}

}  // namespace

std::optional<PictureFormat> SniffPicture(ByteReader& bytes) {
  if (bytes.Has(0, "\xFF\xD8\xFF")) return PictureFormat::kJpeg;
  if (bytes.Has(0, "\x89PNG\r\n\x1A\n")) return PictureFormat::kPng;
  if (bytes.Has(0, "RIFF") && bytes.Has(8, "WEBP")) return PictureFormat::kWebp;
  if (bytes.Has(0, "GIF87a") || bytes.Has(0, "GIF89a")) return PictureFormat::kGif;
  if (bytes.Has(0, "BM") && bytes.Has(15, "\0\0\0"sv)) return PictureFormat::kBmp;
  for (const std::string_view mark : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.Has(0, mark)) return PictureFormat::kTiff;
  }
  if (IsHeif(bytes)) return PictureFormat::kHeif;
  return std::nullopt;
}

PictureHeader ReadPictureHeader(const MediaFile& file) {
  ByteReader bytes(file);
  const std::optional<PictureFormat> format = SniffPicture(bytes);
  if (!format) {
    Fail("{}: expected a JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP or TIFF picture, found {}",
         file.name(), DescribeOther(bytes));
  }
  if (file.size() > kMaxPictureBytes) {
    Fail("{}: the picture takes {}, over the limit of {}; scale it down", file.name(),
         HumanBytes(file.size()), HumanBytes(kMaxPictureBytes));
  }
  const Found found = ReadFormat(*format, bytes);
  CheckSides(file, found);
  PictureHeader header = static_cast<const PictureHeader&>(found);
  header.format = *format;
  header.stored = {static_cast<int>(found.width), static_cast<int>(found.height)};
  return header;
}

}  // namespace culet
