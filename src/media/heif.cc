#include "media/heif.h"

#include <algorithm>
#include <memory>
#include <new>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/log.h"
#include "media/heif_library.h"
#include "media/rgb_converter.h"

namespace culet {
namespace {

struct HeifDeleter {
  void operator()(heif_context* context) const { Heif().heif_context_free(context); }
  void operator()(heif_image_handle* handle) const { Heif().heif_image_handle_release(handle); }
  void operator()(heif_image* image) const { Heif().heif_image_release(image); }
  void operator()(heif_decoding_options* all) const { Heif().heif_decoding_options_free(all); }
  void operator()(heif_color_profile_nclx* tags) const {
    Heif().heif_nclx_color_profile_free(tags);
  }
};

template <typename T>
using HeifPointer = std::unique_ptr<T, HeifDeleter>;

// Only small tiles are decoded several at a time.
int TileThreads(const HeifLayout& layout) {
  return layout.largest_coded_pixels <= int64_t{1} << 20 ? 4 : 1;
}

// One channel. Samples of over 8 bits take two bytes, in the machine's order.
struct SamplePlane {
  int width = 0;
  int height = 0;
  int depth = 0;
  int stride = 0;
  std::vector<uint8_t> bytes;

  template <typename Sample>
  Sample* Row(size_t y) {
    return reinterpret_cast<Sample*>(&bytes[y * stride]);
  }
};

// Each sample of `out` is the mean of a square of `in`, or of what an edge leaves of it.
template <typename Sample>
void AverageSquares(const uint8_t* in, size_t stride, Size size, int side, SamplePlane& out) {
  std::vector<uint32_t> columns(size.width);
  for (int y = 0; y < out.height; ++y) {
    const int rows = std::min(side, size.height - y * side);
    std::ranges::fill(columns, 0);
    for (int row = 0; row < rows; ++row, in += stride) {
      const auto* samples = reinterpret_cast<const Sample*>(in);
      for (int x = 0; x < size.width; ++x) columns[x] += samples[x];
    }
    auto* means = out.Row<Sample>(y);
    const uint32_t* first = columns.data();
    for (int x = 0; x < out.width; ++x) {
      const int taken = std::min(side, size.width - x * side);
      const uint32_t count = rows * taken;
      means[x] = std::accumulate(first, first + taken, count / 2) / count;
      first += taken;
    }
  }
}

std::vector<uint8_t> AsEightBits(SamplePlane plane) {
  std::vector<uint8_t> values;
  values.reserve(Size{plane.width, plane.height}.pixels());
  for (int y = 0; y < plane.height; ++y) {
    for (int x = 0; x < plane.width; ++x) {
      values.push_back(plane.depth > 8 ? plane.Row<uint16_t>(y)[x] >> (plane.depth - 8)
                                       : plane.Row<uint8_t>(y)[x]);
    }
  }
  return values;
}

// Otherwise libheif 1.21 and later convert the whole picture to another matrix.
void KeepColoursAsCoded(auto& options) {
  if constexpr (requires { options.output_image_nclx_profile_passthrough; }) {
    if (options.version >= 10) options.output_image_nclx_profile_passthrough = 1;
  }
}

// libheif gives planes of RGB, YCbCr or grey, by its version and the file, and they are taken as
// they come: asking for one kind would cost further copies at the full size.
class HeifReader {
 public:
  HeifReader(const MediaFile& file, const HeifLayout& layout, int shrink)
      : file_(file),
        layout_(layout),
        shrink_(shrink),
        bytes_(file.Read(0, layout.end)),
        context_(Heif().heif_context_alloc()) {
    if (!context_) throw std::bad_alloc();
    const std::string& references = layout.plain_references;
    bytes_.replace(layout.references_offset, references.size(), references);
    Heif().heif_context_set_max_decoding_threads(context_.get(), TileThreads(layout));
    Check(Heif().heif_context_read_from_memory_without_copy(context_.get(), bytes_.data(),
                                                            bytes_.size(), nullptr));
    heif_image_handle* handle = nullptr;
    Check(Heif().heif_context_get_primary_image_handle(context_.get(), &handle));
    handle_.reset(handle);
  }

  AlphaImage Read() {
    if (layout_.pictures > 1) {
      Notice("{}: only the main one of its {} pictures is used", file_.name(), layout_.pictures);
    }
    Decode();
    const AvPointer<AVFrame> frame = Own(Av().av_frame_alloc());
    ReadColourTags(*frame);
    const std::vector<SamplePlane> planes = TakeColours(*frame);
    std::vector<uint8_t> alpha;
    if (Heif().heif_image_has_channel(image_.get(), heif_channel_Alpha) != 0) {
      alpha = AsEightBits(TakePlane(heif_channel_Alpha));
    }
    image_.reset();

    const std::string profile = IsHdr(frame->color_trc) ? "" : IccProfile();
    if (!profile.empty()) frame->color_primaries = AVCOL_PRI_UNSPECIFIED;
    AlphaImage image = RgbConverter(DisplayCurve::kPicture).Convert(*frame, file_);
    image.alpha = std::move(alpha);
    if (Heif().heif_image_handle_is_premultiplied_alpha(handle_.get()) != 0) DivideByAlpha(image);
    if (!profile.empty()) ApplyIccProfile(profile, image.colours);
    return image;
  }

 private:
  void Check(const heif_error& error) const {
    if (error.code == heif_error_Ok) return;
    if (error.code == heif_error_Plugin_loading_error ||
        error.subcode == heif_suberror_Unsupported_codec) {
      Fail(
          "{}: libheif has no decoder for it; install libheif-plugin-libde265 for HEIC or "
          "libheif-plugin-dav1d for AVIF, or save it as JPEG",
          file_.name());
    }
    if (error.code == heif_error_Unsupported_feature) {
      Fail("{}: libheif cannot decode it ({}); save it as PNG or JPEG", file_.name(),
           error.message);
    }
    Fail("{}: the picture is truncated or damaged: {}", file_.name(), error.message);
  }

  void Decode() {
    const HeifPointer<heif_decoding_options> options(Heif().heif_decoding_options_alloc());
    if (!options) throw std::bad_alloc();
    options->ignore_transformations = 1;
    KeepColoursAsCoded(*options);
    heif_image* image = nullptr;
    Check(Heif().heif_decode_image(handle_.get(), &image, heif_colorspace_undefined,
                                   heif_chroma_undefined, options.get()));
    image_.reset(image);
  }

  // The numbers are H.273's, in both libraries. The matrix is that of the planes as they are now.
  void ReadColourTags(AVFrame& frame) const {
    heif_color_profile_nclx* found = nullptr;
    Heif().heif_image_get_nclx_color_profile(image_.get(), &found);
    const HeifPointer<heif_color_profile_nclx> decoded(std::exchange(found, nullptr));
    Heif().heif_image_handle_get_nclx_color_profile(handle_.get(), &found);
    const HeifPointer<heif_color_profile_nclx> stated(found);
    frame.color_range = AVCOL_RANGE_JPEG;
    if (const auto* tags = decoded ? decoded.get() : stated.get()) {
      frame.colorspace = static_cast<AVColorSpace>(tags->matrix_coefficients);
      if (tags->full_range_flag == 0) frame.color_range = AVCOL_RANGE_MPEG;
    }
    if (const auto* tags = stated ? stated.get() : decoded.get()) {
      frame.color_primaries = static_cast<AVColorPrimaries>(tags->color_primaries);
      frame.color_trc = static_cast<AVColorTransferCharacteristic>(tags->transfer_characteristics);
    }
  }

  std::string IccProfile() const {
    std::string profile(Heif().heif_image_handle_get_raw_color_profile_size(handle_.get()), '\0');
    if (!profile.empty()) {
      Check(Heif().heif_image_handle_get_raw_color_profile(handle_.get(), profile.data()));
    }
    return profile;
  }

  // The planes that `frame` then points into.
  std::vector<SamplePlane> TakeColours(AVFrame& frame) const {
    const heif_colorspace space = Heif().heif_image_get_colorspace(image_.get());
    const heif_chroma chroma = Heif().heif_image_get_chroma_format(image_.get());
    std::vector<SamplePlane> planes;
    std::string format = "gbrp";
    if (chroma == heif_chroma_monochrome) {
      planes.push_back(TakePlane(heif_channel_Y));
      format = "gray";
    } else if (space == heif_colorspace_RGB) {
      for (const heif_channel channel : {heif_channel_G, heif_channel_B, heif_channel_R}) {
        planes.push_back(TakePlane(channel));
      }
    } else {
      const Size pitch = {chroma == heif_chroma_444 ? 1 : 2, chroma == heif_chroma_420 ? 2 : 1};
      planes.push_back(TakePlane(heif_channel_Y));
      planes.push_back(TakePlane(heif_channel_Cb, pitch));
      planes.push_back(TakePlane(heif_channel_Cr, pitch));
      if (pitch.width == 2) {
        format = pitch.height == 2 ? "yuv420p" : "yuv422p";
      } else if (frame.colorspace != AVCOL_SPC_RGB) {
        format = "yuv444p";
      }
    }
    const int depth = planes[0].depth;
    if (depth > 8) format += std::to_string(depth);
    frame.format = Av().av_get_pix_fmt(format.c_str());
    frame.width = planes[0].width;
    frame.height = planes[0].height;
    for (size_t i = 0; i < planes.size(); ++i) {
      if (frame.format == AV_PIX_FMT_NONE || planes[i].depth != depth) {
        Fail("{}: cannot make RGB of its {}-bit samples; save it as PNG or JPEG", file_.name(),
             planes[i].depth);
      }
      frame.data[i] = planes[i].bytes.data();
      frame.linesize[i] = planes[i].stride;
    }
    return planes;
  }

  // Cropped and shrunk. `pitch` is the pixels that one sample covers.
  SamplePlane TakePlane(heif_channel channel, Size pitch = {1, 1}) const {
    constexpr int kVectorBytes = 64;  // swscale reads whole vectors.
    const int64_t left = layout_.left / pitch.width;
    const int64_t top = layout_.top / pitch.height;
    const Size size = {DivideUp(static_cast<int>(layout_.width), pitch.width),
                       DivideUp(static_cast<int>(layout_.height), pitch.height)};
    int stride = 0;
    const uint8_t* in = Heif().heif_image_get_plane_readonly(image_.get(), channel, &stride);
    const int depth = Heif().heif_image_get_bits_per_pixel_range(image_.get(), channel);
    if (in == nullptr || depth < 8 || depth > 16 ||
        left + size.width > Heif().heif_image_get_width(image_.get(), channel) ||
        top + size.height > Heif().heif_image_get_height(image_.get(), channel)) {
      Fail("{}: the picture is damaged: it does not hold the {}x{} pixels that its header says",
           file_.name(), layout_.full_width, layout_.full_height);
    }
    const int sample_bytes = depth > 8 ? 2 : 1;
    SamplePlane plane = {DivideUp(size.width, shrink_), DivideUp(size.height, shrink_), depth};
    plane.stride = RoundUp(plane.width * sample_bytes, kVectorBytes);
    plane.bytes.resize(static_cast<size_t>(plane.stride) * plane.height + kVectorBytes);
    const auto average = depth > 8 ? AverageSquares<uint16_t> : AverageSquares<uint8_t>;
    average(in + top * stride + left * sample_bytes, stride, size, shrink_, plane);
    return plane;
  }

  const MediaFile& file_;
  const HeifLayout& layout_;
  int shrink_;
  std::string bytes_;
  HeifPointer<heif_context> context_;
  HeifPointer<heif_image_handle> handle_;
  HeifPointer<heif_image> image_;
};

}  // namespace

AlphaImage DecodeHeif(const MediaFile& file, const HeifLayout& layout, int shrink) {
  return HeifReader(file, layout, shrink).Read();
}

size_t HeifDecoderBytes(const HeifLayout& layout, int shrink) {
  constexpr size_t kCodecCopies = 3;      // The codec's own, libheif's, and that as RGB.
  constexpr size_t kConverterBytes = 10;  // For a pixel: 16-bit RGB beside 8-bit RGBA.
  const size_t pixel_bytes = size_t{layout.has_alpha ? 4U : 3U} * (layout.is_deep ? 2 : 1);
  const size_t planes = pixel_bytes * layout.full_width * layout.full_height;
  const size_t codec = kCodecCopies * pixel_bytes * layout.largest_coded_pixels;
  const size_t shrunk = layout.width * layout.height / shrink / shrink;
  return std::max({layout.is_tiled ? planes + TileThreads(layout) * codec : codec,
                   planes + pixel_bytes * shrunk, (pixel_bytes + kConverterBytes) * shrunk});
}

}  // namespace culet
