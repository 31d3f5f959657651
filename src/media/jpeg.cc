#include "media/jpeg.h"

#include <csetjmp>
#include <cstdio>  // Before jpeglib.h, which needs FILE.
#include <string>
#include <vector>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/error.h"
#include "media/byte_reader.h"
#include "media/limits.h"

namespace culet {
namespace {

// Encoders write about ten, and each costs a pass over the whole picture.
constexpr int kMaxScans = 100;

// libjpeg reports an error by a call that must not return, and C's frames cannot be unwound.
class Decoder {
 public:
  explicit Decoder(int shrink) : shrink_(shrink) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = Abandon;
    errors_.emit_message = [](j_common_ptr info, int level) {
      // It would fill in the rest with grey. Other warnings are about stray bytes and the like.
      const int code = info->err->msg_code;
      if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER)) Abandon(info);
    };
    progress_.progress_monitor = [](j_common_ptr info) {
      if (Of(info).info_.input_scan_number > kMaxScans)
        ERREXIT1(info, JERR_BAD_SCAN_SCRIPT, kMaxScans);
    };
  }
  ~Decoder() { jpeg_destroy_decompress(&info_); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  Image Decode(const MediaFile& file) {
    if (TryDecode(file.Read(0, file.size()))) return std::move(image_);
    if (errors_.msg_code == JWRN_JPEG_EOF) FailTruncated(file);
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message);
    Fail("{}: cannot decode the picture: {}", file.name(), message);
  }

 private:
  static Decoder& Of(j_common_ptr info) { return *static_cast<Decoder*>(info->client_data); }
  [[noreturn]] static void Abandon(j_common_ptr info) { std::longjmp(Of(info).escape_, 1); }

  // No local of this function, or of one that it calls, may need a destructor.
  bool TryDecode(const std::string& bytes) {
    if (setjmp(escape_) != 0) return false;
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_read_header(&info_, TRUE);
    if (int64_t{info_.image_width} * info_.image_height > kMaxPicturePixels) {
      ERREXIT1(&info_, JERR_IMAGE_TOO_BIG, kMaxPicturePixels);
    }
    info_.out_color_space = info_.num_components == 4 ? JCS_CMYK : JCS_RGB;
    info_.scale_num = 1;
    info_.scale_denom = shrink_;
    jpeg_start_decompress(&info_);
    ReadRows();
    return true;
  }

  void ReadRows() {
    const size_t width = info_.output_width;
    image_.width = static_cast<int>(width);
    image_.height = static_cast<int>(info_.output_height);
    image_.pixels.resize(3 * width * image_.height);
    if (info_.out_color_space == JCS_CMYK) inks_.resize(4 * width);
    while (info_.output_scanline < info_.output_height) {
      uint8_t* out = &image_.pixels[3 * width * info_.output_scanline];
      JSAMPROW row = inks_.empty() ? out : inks_.data();
      jpeg_read_scanlines(&info_, &row, 1);
      // Inks are stored inverted, as Photoshop began: 255 is none.
      for (size_t i = 0; i < inks_.size(); i += 4) {
        const int light = inks_[i + 3];
        for (int c = 0; c < 3; ++c) *out++ = light - ((255 - inks_[i + c]) * light + 127) / 255;
      }
    }
  }

  int shrink_;
  jpeg_decompress_struct info_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf escape_ = {};
  Image image_;
  std::vector<uint8_t> inks_;  // One row of CMYK.
};

}  // namespace

Image DecodeJpeg(const MediaFile& file, int shrink) { return Decoder(shrink).Decode(file); }

}  // namespace culet
