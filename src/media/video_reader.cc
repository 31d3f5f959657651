#include "media/video_reader.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "media/demuxer.h"
#include "media/rgb_converter.h"
#include "media/webp.h"

namespace culet {
namespace {

constexpr int kMaxDecoderThreads = 4;  // Each holds frames of its own.
constexpr double kMinSeekSeconds = 0.5;
constexpr double kMinBlindSeekSeconds = 3;
constexpr double kTimeSlack = 1e-6;
constexpr double kMinGapSeconds = 1;

}  // namespace

class VideoReader::State {
 public:
  State(const MediaFile& file, const VideoInfo& info) : file_(file), info_(info) { Rewind(); }

  VideoFrame FrameAt(double seconds) {
    // Half a frame absorbs the rounding of timestamps, which Matroska keeps in milliseconds.
    const double rate = info_.steady_rate;
    const double target = seconds + (rate > 0 ? 0.5 / rate : kTimeSlack);
    if (SeekingSavesWork(target)) SeekBefore(target);
    while (ahead_.frame || DecodeAhead(target)) {
      if (shown_.frame && ahead_.seconds > target) break;
      shown_ = std::exchange(ahead_, {});
    }
    if (!shown_.frame) Fail("{}: the video is damaged: no frame can be decoded", file_.name());
    if (rate > 0 && std::abs(seconds - shown_.seconds) > kMinGapSeconds + 1 / rate) ++gaps_;

    const bool again = std::exchange(taken_, shown_.seconds) == shown_.seconds;
    const double own = rate > 0 ? std::round(shown_.seconds * rate) / rate : shown_.seconds;
    Image image = flattener_.Flatten(converter_.Convert(*shown_.frame, file_));
    return {info_.orientation.Apply(std::move(image)),
            again ? seconds : std::clamp(own, 0.0, info_.seconds)};
  }

  void ReportDamage() const {
    if (met_damage_) {
      Warn("{}: damaged frames were passed over", file_.name());
    } else if (gaps_ > 0) {
      Warn(
          "{}: it has no frame near {} of the moments that are taken; it stands still there, or is "
          "damaged",
          file_.name(), gaps_);
    }
  }

  int64_t decoded_frames = 0;

 private:
  struct TimedFrame {
    AvPointer<AVFrame> frame;
    double seconds = 0;
  };

  double ToSeconds(int64_t timestamp) const {
    const double ticks =
        static_cast<double>(timestamp) - static_cast<double>(info_.first_timestamp);
    return ticks * time_base_.num / time_base_.den;
  }

  int64_t ToTimestamp(double seconds) const {
    return info_.first_timestamp + static_cast<int64_t>(seconds * time_base_.den / time_base_.num);
  }

  double FrameInterval() const { return info_.seconds / static_cast<double>(info_.frames); }

  // Opening the file again is the one way to its start that every format has.
  void Rewind() {
    demuxer_.emplace(file_, AVMEDIA_TYPE_VIDEO, Demuxer::Opening::kAgain);
    time_base_ = demuxer_->stream().time_base;
    decoder_ = demuxer_->MakeDecoder(std::min(DefaultThreadCount(), kMaxDecoderThreads));
    // These paint each frame over the last, though they call them all key frames.
    if (decoder_->codec_id == AV_CODEC_ID_GIF || decoder_->codec_id == AV_CODEC_ID_APNG) {
      seekable_ = false;
    }
    shown_ = {};
    ahead_ = {};
    position_ = -FrameInterval();
    needs_key_frame_ = false;
  }

  // An index may be absent, or cover only what has been read so far.
  bool SeekingSavesWork(double target) {
    if (!seekable_) return false;
    const bool is_far = target > position_ + blind_seek_seconds_;
    // The index of a transport stream holds only the places that earlier seeks have tried.
    if ((demuxer_->format().iformat->flags & AVFMT_TS_DISCONT) != 0) return is_far;
    const auto key_frame = [&](int direction) {
      return Av().avformat_index_get_entry_from_timestamp(&demuxer_->stream(), ToTimestamp(target),
                                                          direction);
    };
    const AVIndexEntry* before = key_frame(AVSEEK_FLAG_BACKWARD);
    if (before != nullptr && ToSeconds(before->timestamp) > position_ + kMinSeekSeconds)
      return true;
    return key_frame(0) == nullptr && is_far;
  }

  // A seek can land late, since indexes go by the order of decoding. Then it tries further back.
  void SeekBefore(double target) {
    const double left = position_;
    for (double back = 0; back < target; back = std::max(1.0, 4 * back)) {
      seekable_ = demuxer_->Seek(ToTimestamp(target - back));
      if (!seekable_) break;
      Av().avcodec_flush_buffers(decoder_.get());
      shown_ = {};
      ahead_ = {};
      needs_key_frame_ = true;
      const bool has_frame = DecodeAhead(target);
      // Frames without times can only be counted from the start.
      seekable_ = !has_frame || ahead_.frame->best_effort_timestamp != AV_NOPTS_VALUE;
      if (!seekable_) break;
      if (has_frame && ahead_.seconds <= target) {
        // With key frames this far apart, seeking only repeats work.
        if (ahead_.seconds <= left) blind_seek_seconds_ = 2 * (target - ahead_.seconds);
        return;
      }
    }
    blind_seek_seconds_ = 2 * target;
    Rewind();
  }

  // Returns false at the end of the film.
  bool DecodeAhead(double target) {
    AvPointer<AVFrame> frame = Own(Av().av_frame_alloc());
    for (bool ended = false;;) {
      const int status = Av().avcodec_receive_frame(decoder_.get(), frame.get());
      if (status >= 0) break;
      if (status == AVERROR_EOF) return false;
      if (status != AVERROR(EAGAIN)) met_damage_ = true;
      if (ended) return false;
      ended = !SendPacket(target);
    }
    ++decoded_frames;
    const int64_t timestamp = frame->best_effort_timestamp;
    position_ = timestamp != AV_NOPTS_VALUE ? ToSeconds(timestamp) : position_ + FrameInterval();
    ahead_ = {std::move(frame), position_};
    return true;
  }

  // Returns false if none is left.
  bool SendPacket(double target) {
    const AVPacket* packet = demuxer_->NextPacket();
    while (packet != nullptr && needs_key_frame_ && (packet->flags & AV_PKT_FLAG_KEY) == 0) {
      packet = demuxer_->NextPacket();
    }
    needs_key_frame_ = false;
    if (packet != nullptr && packet->pts == AV_NOPTS_VALUE) counts_frames_ = true;
    // H.264 marks exactly the frames that no other needs, often half of them.
    const bool unwanted = packet != nullptr && decoder_->codec_id == AV_CODEC_ID_H264 &&
                          info_.steady_rate > 0 && !counts_frames_ &&
                          ToSeconds(packet->pts) < target - 2 / info_.steady_rate;
    decoder_->skip_frame = unwanted ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    if (Av().avcodec_send_packet(decoder_.get(), packet) < 0 && packet != nullptr)
      met_damage_ = true;
    return packet != nullptr;
  }

  MediaFile file_;
  VideoInfo info_;
  std::optional<Demuxer> demuxer_;
  AVRational time_base_ = {};
  AvPointer<AVCodecContext> decoder_;
  RgbConverter converter_{DisplayCurve::kFilm};
  Flattener flattener_;
  TimedFrame shown_;             // The latest frame that is not after the target.
  TimedFrame ahead_;             // The one after it, if it has been decoded.
  double position_ = 0;          // Of the frame decoded last.
  std::optional<double> taken_;  // Of the frame returned last.
  double blind_seek_seconds_ = kMinBlindSeekSeconds;
  int gaps_ = 0;  // A large film is not read whole, so nothing else would find them.
  bool met_damage_ = false;
  bool counts_frames_ = false;  // Since some have no time, none may be skipped.
  bool seekable_ = true;
  bool needs_key_frame_ = false;
};

class VideoReader::Animation {
 public:
  Animation(const MediaFile& file, const VideoInfo& info)
      : frames_(file), starts_(frames_.Times()), orientation_(info.orientation) {
    starts_.pop_back();
  }

  VideoFrame FrameAt(double seconds) {
    const auto after = std::ranges::upper_bound(starts_, seconds + kTimeSlack);
    const int index = std::max(static_cast<int>(after - starts_.begin()) - 1, 0);
    const bool again = std::exchange(decoded_frames, index + 1) == index + 1;
    return {orientation_.Apply(flattener_.Flatten(frames_.Frame(index))),
            again ? seconds : starts_[index]};
  }

  int64_t decoded_frames = 0;

 private:
  WebpFrames frames_;
  std::vector<double> starts_;
  Orientation orientation_;
  Flattener flattener_;
};

VideoReader::VideoReader(const MediaFile& file, const VideoInfo& info) {
  if (info.is_webp) {
    animation_ = std::make_unique<Animation>(file, info);
  } else {
    state_ = std::make_unique<State>(file, info);
  }
}

VideoReader::~VideoReader() = default;

VideoFrame VideoReader::FrameAt(double seconds) {
  return state_ ? state_->FrameAt(seconds) : animation_->FrameAt(seconds);
}

int64_t VideoReader::decoded_frames() const {
  return state_ ? state_->decoded_frames : animation_->decoded_frames;
}

void VideoReader::ReportDamage() const {
  if (state_) state_->ReportDamage();
}

}  // namespace culet
