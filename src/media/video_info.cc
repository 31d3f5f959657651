#include "media/video_info.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>
#include <utility>

#include "base/error.h"
#include "media/demuxer.h"
#include "media/limits.h"
#include "media/picture_header.h"
#include "media/tone_map.h"
#include "media/webp.h"

namespace culet {
namespace {

constexpr int64_t kMaxScannedBytes = int64_t{16} << 20;
constexpr size_t kMaxListedFrames = 1024;
constexpr double kAssumedRate = 24;  // The reference's, where none is known.

// In the stream's unit, which a double holds exactly for any real film.
struct Timestamps {
  int64_t count = 0;
  double first = std::numeric_limits<double>::max();
  double last = std::numeric_limits<double>::lowest();
  double last_duration = 0;
  bool are_stated = false;     // For any frame, as opposed to inferred from the order of decoding.
  std::vector<double> listed;  // At most kMaxListedFrames, in the order of decoding.
};

double FrameRate(Demuxer& demuxer) {
  const AVRational rate = Av().av_guess_frame_rate(&demuxer.format(), &demuxer.stream(), nullptr);
  return rate.num > 0 && rate.den > 0 ? av_q2d(rate) : kAssumedRate;
}

// When packets show. AVI says only when they are decoded, MPEG-PS says either for only some, and a
// bare stream says nothing. Then the times are right as a set, though not each for its packet.
class PacketClock {
 public:
  explicit PacketClock(Demuxer& demuxer)
      : interval_(1 / (FrameRate(demuxer) * av_q2d(demuxer.stream().time_base))),
        delay_(demuxer.stream().codecpar->video_delay * interval_) {}

  // From decoding a frame to showing one.
  double delay() const { return delay_; }

  double TimeOf(const AVPacket& packet) {
    const double decoded = packet.dts != AV_NOPTS_VALUE ? static_cast<double>(packet.dts) : next_;
    next_ = decoded + (packet.duration > 0 ? static_cast<double>(packet.duration) : interval_);
    infers_ |= packet.pts == AV_NOPTS_VALUE;
    return infers_ ? decoded + delay_ : static_cast<double>(packet.pts);
  }

 private:
  double interval_;
  double delay_;
  double next_ = 0;
  bool infers_ = false;
};

// Frames are found by their times, so all but one of the films would be lost.
[[noreturn]] void FailJoined(const MediaFile& file) {
  Fail(
      "{}: its clock starts again part of the way through, as in films that were joined byte by "
      "byte; give them one by one, or encode it again",
      file.name());
}

// Nothing else shows where transport streams, or Ogg films, were joined. This looks at a few places
// in one that is not read whole.
void RefuseIfJoined(const MediaFile& file, double last_timestamp) {
  constexpr int kPlaces = 64;
  constexpr double kMaxReorderSeconds = 5;
  Demuxer demuxer(file, AVMEDIA_TYPE_VIDEO, Demuxer::Opening::kAgain);
  const double unit = av_q2d(demuxer.stream().time_base);
  double latest = std::numeric_limits<double>::lowest();
  for (int place = 0; place < kPlaces; ++place) {
    if (!demuxer.SeekToByte(file.size() / kPlaces * place)) return;
    const AVPacket* packet = demuxer.NextPacket();
    if (packet == nullptr || packet->pts == AV_NOPTS_VALUE) continue;
    const double seconds = static_cast<double>(packet->pts) * unit;
    if (seconds < latest - kMaxReorderSeconds) FailJoined(file);
    latest = std::max(latest, seconds);
  }
  if (last_timestamp * unit < latest - kMaxReorderSeconds) FailJoined(file);
}

Timestamps ScanToEnd(Demuxer& demuxer) {
  constexpr double kMaxTimestamp = 0x1p53;
  const double second = 1 / av_q2d(demuxer.stream().time_base);
  Timestamps found;
  PacketClock clock(demuxer);
  while (const AVPacket* packet = demuxer.NextPacket()) {
    const double time = clock.TimeOf(*packet);
    found.are_stated |= packet->pts != AV_NOPTS_VALUE;
    // An edit list hides the frames that were trimmed off.
    if (std::abs(time) > kMaxTimestamp || (packet->flags & AV_PKT_FLAG_DISCARD) != 0) continue;
    // A key frame shows after all that were decoded before it.
    const bool is_key = (packet->flags & AV_PKT_FLAG_KEY) != 0;
    if (is_key && time < found.last - second) FailJoined(demuxer.file());
    ++found.count;
    found.first = std::min(found.first, time);
    if (time > found.last) {
      found.last = time;
      found.last_duration = static_cast<double>(packet->duration);
    }
    if (found.listed.size() < kMaxListedFrames) found.listed.push_back(time);
  }
  if (found.count > 0) demuxer.ReportWhatIsLeftOut();
  return found;
}

// 0 if none is stated. The header of a fragmented MP4 counts only its first fragment.
int64_t StatedFrames(const AVStream& stream) {
  if (stream.nb_frames <= 0) return 0;
  return std::max<int64_t>(stream.nb_frames, Av().avformat_index_get_entries_count(&stream));
}

// The stated duration serves only to find the end: it may be the sound's, or simply wrong.
bool SeekToEnd(Demuxer& demuxer) {
  const AVStream& stream = demuxer.stream();
  const AVFormatContext& format = demuxer.format();
  if (demuxer.file().size() <= kMaxScannedBytes || format.duration <= 0 ||
      format.duration_estimation_method == AVFMT_DURATION_FROM_BITRATE ||
      stream.start_time == AV_NOPTS_VALUE) {
    return false;
  }
  const double seconds = static_cast<double>(format.duration) / AV_TIME_BASE - 1;
  const double end = static_cast<double>(stream.start_time) + seconds / av_q2d(stream.time_base);
  return std::abs(end) < 0x1p53 && demuxer.Seek(static_cast<int64_t>(end));
}

// The nearest quarter turn, with or without a mirror.
Orientation ReadOrientation(const AVStream& stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 102)
  const std::span all(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data);
#else
  const std::span all(stream.side_data, stream.nb_side_data);
#endif
  for (const AVPacketSideData& side : all) {
    std::array<int32_t, 9> m;  // Shows (x, y) at (m0 x + m3 y, m1 x + m4 y).
    if (side.type != AV_PKT_DATA_DISPLAYMATRIX || side.size < sizeof(m)) continue;
    std::memcpy(m.data(), side.data, sizeof(m));
    const bool transpose = std::abs(int64_t{m[1]}) > std::abs(int64_t{m[0]});
    return {transpose, m[transpose ? 3 : 0] < 0, m[transpose ? 1 : 4] < 0};
  }
  return {};
}

void CheckFrameSize(const MediaFile& file, Size size) {
  if (size.width <= 0 || size.height <= 0 || size.pixels() > kMaxFramePixels) {
    Fail("{}: expected frames of at most {} million pixels, found {}; scale it down, if it plays",
         file.name(), kMaxFramePixels / 1'000'000,
         size.pixels() > 0 ? fmt::format("{}x{}", size.width, size.height) : "none that is so");
  }
}

void CheckDuration(const MediaFile& file, double seconds) {
  if (!(seconds <= kMaxVideoHours * 3600)) {
    Fail("{}: the video lasts {:.1f} hours, over the limit of {}; cut it", file.name(),
         seconds / 3600, kMaxVideoHours);
  }
}

Size ShownSize(Demuxer& demuxer) {
  constexpr double kMaxPixelAspect = 10;
  AVStream& stream = demuxer.stream();
  Size size = {stream.codecpar->width, stream.codecpar->height};
  CheckFrameSize(demuxer.file(), size);
  const double aspect =
      av_q2d(Av().av_guess_sample_aspect_ratio(&demuxer.format(), &stream, nullptr));
  if (aspect >= 1 / kMaxPixelAspect && aspect <= kMaxPixelAspect) {
    size.width = std::max(1, static_cast<int>(std::lround(size.width * aspect)));
  }
  return size;
}

// A decoder keeps up to 17 frames. At 4K and above the usual levels of H.264 and HEVC allow it 6,
// and its threads and the reader hold as many more. Beside them are two in RGB, or one of 16 bits.
size_t FilmDecoderBytes(const AVCodecParameters& codec) {
  constexpr size_t kLargeFramePixels = 8'000'000;
  const size_t pixels = Size{codec.width, codec.height}.pixels();
  const AVPixFmtDescriptor* format =
      Av().av_pix_fmt_desc_get(static_cast<AVPixelFormat>(codec.format));
  size_t bits = 12;
  if (format != nullptr) {
    const int depth = format->comp[0].depth;
    bits = Av().av_get_bits_per_pixel(format);
    if (depth > 8) bits = bits * 16 / depth;
  }
  const size_t frames = pixels < kLargeFramePixels ? 17 : 12;
  const bool is_mapped = IsHdr(codec.color_trc) || IsWideGamut(codec.color_primaries);
  return (frames * bits / 8 + (is_mapped ? 10 : 7)) * pixels;
}

VideoInfo InspectWebp(const MediaFile& file, const PictureHeader& header) {
  constexpr size_t kBytesPerPixel = 16;  // Two canvases and a frame of RGBA, and the result.
  CheckFrameSize(file, header.stored);
  std::vector<double> times = WebpFrames(file).Times();
  VideoInfo info = {.size = header.size(),
                    .orientation = header.orientation,
                    .is_webp = true,
                    .decoder_bytes = kBytesPerPixel * header.stored.pixels() + file.size(),
                    .seconds = times.back(),
                    .frames = std::ssize(times) - 1};
  CheckDuration(file, info.seconds);
  times.pop_back();
  if (times.size() <= kMaxListedFrames) info.frame_times = std::move(times);
  return info;
}

}  // namespace

VideoInfo InspectVideo(const MediaFile& file) {
  if (ByteReader bytes(file); SniffPicture(bytes) == PictureFormat::kWebp) {
    const PictureHeader header = ReadPictureHeader(file);
    if (header.has_more) return InspectWebp(file, header);
  }
  Demuxer demuxer(file, AVMEDIA_TYPE_VIDEO, Demuxer::Opening::kFirst);
  AVStream& stream = demuxer.stream();
  VideoInfo info = {.orientation = ReadOrientation(stream),
                    .has_sound = demuxer.FindStream(AVMEDIA_TYPE_AUDIO) != nullptr};
  info.size = info.orientation.Apply(ShownSize(demuxer));
  info.decoder_bytes = FilmDecoderBytes(*stream.codecpar);

  bool whole = !SeekToEnd(demuxer);
  Timestamps times = ScanToEnd(demuxer);
  if (times.count == 0) {  // The seek may have passed the last frame.
    Demuxer again(file, AVMEDIA_TYPE_VIDEO, Demuxer::Opening::kAgain);
    times = ScanToEnd(again);
    whole = true;
  }
  if (times.count == 0) Fail("{}: the video has no frames", file.name());
  if (!whole && (demuxer.format().iformat->flags & AVFMT_TS_DISCONT) != 0) {
    RefuseIfJoined(file, times.last);
  }
  if (!whole) {
    const double delay = times.are_stated ? 0 : PacketClock(demuxer).delay();
    times.first = std::min(times.first, static_cast<double>(stream.start_time) + delay);
  }
  const auto to_seconds = [&](double ticks) {
    return ticks * stream.time_base.num / stream.time_base.den;
  };

  const double rate = FrameRate(demuxer);
  const double span = to_seconds(times.last - times.first);
  const double last_duration = times.last_duration > 0 ? to_seconds(times.last_duration) : 1 / rate;
  info.seconds = span + last_duration;
  CheckDuration(file, info.seconds);
  const int64_t frames_if_steady = std::llround(span * rate) + 1;
  const int64_t stated = StatedFrames(stream);
  info.frames = whole ? times.count : stated > 0 ? stated : frames_if_steady;
  if (info.frames == frames_if_steady && last_duration * rate < 1.5) {
    info.steady_rate = rate;
    info.seconds = static_cast<double>(info.frames) / rate;
  }
  info.first_timestamp = static_cast<int64_t>(times.first);
  if (whole && std::ssize(times.listed) == times.count) {
    std::ranges::sort(times.listed);
    for (const double time : times.listed)
      info.frame_times.push_back(to_seconds(time - times.first));
  }
  return info;
}

int SampledFrameCount(double seconds, int64_t frames, double fps, int max_frames) {
  constexpr double kSlack = 1 + 1e-6;  // 0.7 x 10 is 7, though neither is a binary fraction.
  const auto most = static_cast<double>(std::min<int64_t>(max_frames, frames));
  return static_cast<int>(std::max(1.0, std::min(seconds * fps * kSlack, most)));
}

std::vector<double> SampleTimes(const VideoInfo& info, double fps, int max_frames) {
  const int count = SampledFrameCount(info.seconds, info.frames, fps, max_frames);
  if (count == std::ssize(info.frame_times)) return info.frame_times;
  std::vector<double> times(count);
  for (int k = 0; k < count; ++k) {
    const int64_t frame = k * info.frames / count;
    times[k] = info.steady_rate > 0 ? static_cast<double>(frame) / info.steady_rate
                                    : k * info.seconds / count;
  }
  return times;
}

}  // namespace culet
