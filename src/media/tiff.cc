#include "media/tiff.h"

#include <tiffio.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <new>
#include <string>
#include <vector>

#include "base/error.h"
#include "media/limits.h"

namespace culet {
namespace {

class TiffFile {
 public:
  explicit TiffFile(const MediaFile& file) : file_(file) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 8 * kMaxPicturePixels);  // 16-bit RGBA.
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), KeepError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), [](auto...) { return 1; }, nullptr);
    const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t self) -> toff_t { return Of(self).file_.size(); };
    tiff_.reset(TIFFClientOpenExt("", "rm", this, Read, write, Seek, close, size, nullptr, nullptr,
                                  options.get()));
    if (!tiff_) FailDamaged();
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  [[noreturn]] void FailDamaged() const {
    Fail("{}: the picture is truncated or damaged: {}", file_.name(), error_.data());
  }

 private:
  static TiffFile& Of(void* self) { return *static_cast<TiffFile*>(self); }

  [[gnu::format(printf, 4, 0)]] static int KeepError(TIFF*, void* self, const char*,
                                                     const char* format, va_list values) {
    std::vsnprintf(Of(self).error_.data(), Of(self).error_.size(), format, values);
    return 1;
  }

  static tmsize_t Read(thandle_t self, void* out, tmsize_t size) try {
    const size_t count =
        Of(self).file_.ReadInto(static_cast<int64_t>(Of(self).position_),
                                {static_cast<char*>(out), static_cast<size_t>(size)});
    Of(self).position_ += count;
    return static_cast<tmsize_t>(count);
  } catch (...) {  // It must not pass through libtiff's frames.
    return -1;
  }

  static toff_t Seek(thandle_t self, toff_t offset, int whence) {
    if (whence == SEEK_CUR) offset += Of(self).position_;
    if (whence == SEEK_END) offset += Of(self).file_.size();
    return Of(self).position_ = offset;
  }

  const MediaFile& file_;
  toff_t position_ = 0;
  std::array<char, 256> error_{};
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

// Returns what the first sample after the colours is. libtiff multiplies by alpha in some layouts
// and not in others, unless it is told that this has been done.
uint16_t KeepColoursUnderAlpha(TIFF* tiff) {
  uint16_t count = 0;
  uint16_t* kinds = nullptr;
  if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) {
    return EXTRASAMPLE_UNSPECIFIED;
  }
  const uint16_t kind = kinds[0];
  std::vector<uint16_t> multiplied(count, EXTRASAMPLE_ASSOCALPHA);
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, count, multiplied.data());
  return kind;
}

// libtiff's RGBA leaves out the alpha of a palette, of CMYK and of 16-bit grey.
bool HasUnreadAlpha(const TIFFRGBAImage& reader) {
  return reader.photometric != PHOTOMETRIC_RGB && reader.isContig != 0 &&
         TIFFIsTiled(reader.tif) == 0 && (reader.bitspersample == 8 || reader.bitspersample == 16);
}

void ReadAlphaByRows(const MediaFile& file, const TIFFRGBAImage& reader, uint8_t* out) {
  const TiffFile tiff(file);
  uint16_t extra = 0;
  uint16_t* kinds = nullptr;
  TIFFGetField(tiff.get(), TIFFTAG_EXTRASAMPLES, &extra, &kinds);
  const size_t samples = reader.samplesperpixel;
  const size_t row_bytes = TIFFScanlineSize64(tiff.get());
  if (extra == 0 || extra > samples ||
      row_bytes != reader.width * samples * reader.bitspersample / 8) {
    return;
  }
  std::vector<uint16_t> row(row_bytes / 2 + 1);
  const auto* narrow = reinterpret_cast<const uint8_t*>(row.data());
  for (uint32_t y = 0; y < reader.height; ++y) {
    if (TIFFReadScanline(tiff.get(), row.data(), y, 0) < 0) tiff.FailDamaged();
    for (size_t at = samples - extra; at < reader.width * samples; at += samples) {
      *out++ = reader.bitspersample == 8 ? narrow[at] : row[at] >> 8;
    }
  }
}

}  // namespace

TiffDirectory ReadTiffDirectory(const MediaFile& file) {
  const TiffFile tiff(file);
  uint32_t kind = 0;
  TIFFGetField(tiff.get(), TIFFTAG_SUBFILETYPE, &kind);
  uint16_t children = 0;
  uint64_t* offsets = nullptr;
  if ((kind & FILETYPE_REDUCEDIMAGE) != 0 &&
      TIFFGetField(tiff.get(), TIFFTAG_SUBIFD, &children, &offsets) != 0) {
    Fail("{}: only a preview of it can be read, as in a camera's raw file; export it as JPEG",
         file.name());
  }
  TiffDirectory directory = {.has_more = TIFFLastDirectory(tiff.get()) == 0};
  TIFFGetField(tiff.get(), TIFFTAG_IMAGEWIDTH, &directory.width);
  TIFFGetField(tiff.get(), TIFFTAG_IMAGELENGTH, &directory.height);
  TIFFGetField(tiff.get(), TIFFTAG_ORIENTATION, &directory.orientation);
  return directory;
}

AlphaImage DecodeTiff(const MediaFile& file) {
  const TiffFile tiff(file);
  const uint16_t extra = KeepColoursUnderAlpha(tiff.get());
  std::array<char, 1024> reason{};  // The size that libtiff assumes.
  TIFFRGBAImage reader = {};
  if (TIFFRGBAImageBegin(&reader, tiff.get(), /*stop_on_error=*/1, reason.data()) == 0) {
    Fail("{}: cannot decode this kind of TIFF ({}); save it as PNG or JPEG", file.name(),
         reason.data());
  }
  const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> end(&reader, TIFFRGBAImageEnd);
  reader.req_orientation = reader.orientation;  // It can flip, but not turn.
  std::vector<uint32_t> raster(size_t{reader.width} * reader.height);
  if (TIFFRGBAImageGet(&reader, raster.data(), reader.width, reader.height) == 0) {
    tiff.FailDamaged();
  }
  AlphaImage image = {{static_cast<int>(reader.width), static_cast<int>(reader.height),
                       std::vector<uint8_t>(3 * raster.size())}};
  uint8_t* out = image.colours.pixels.data();
  for (const uint32_t abgr : raster) {
    *out++ = TIFFGetR(abgr);
    *out++ = TIFFGetG(abgr);
    *out++ = TIFFGetB(abgr);
  }
  if (extra == EXTRASAMPLE_UNSPECIFIED) return image;
  image.alpha.reserve(raster.size());
  for (const uint32_t abgr : raster) image.alpha.push_back(TIFFGetA(abgr));
  if (HasUnreadAlpha(reader)) ReadAlphaByRows(file, reader, image.alpha.data());
  if (extra == EXTRASAMPLE_ASSOCALPHA) DivideByAlpha(image);
  return image;
}

}  // namespace culet
