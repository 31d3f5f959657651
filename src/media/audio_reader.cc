#include "media/audio_reader.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "media/channel_mixer.h"
#include "media/container_faults.h"
#include "media/demuxer.h"
#include "media/limits.h"
#include "media/media_input.h"

namespace culet {

class AudioReader::State {
 public:
  explicit State(const MediaFile& file)
      : demuxer_(file, AVMEDIA_TYPE_AUDIO, Demuxer::Opening::kFirst),
        decoder_(demuxer_.MakeDecoder(/*threads=*/1)),
        frame_(Own(Av().av_frame_alloc())) {
    const AVFormatContext& format = demuxer_.format();
    if (format.duration > 0 && format.duration_estimation_method != AVFMT_DURATION_FROM_BITRATE) {
      stated_seconds = static_cast<double>(format.duration) / AV_TIME_BASE;
    }
    // Now, since a transcription would reach the end only after all its work.
    if (StatesOnlySamples()) RequireStatedLength(PacketSeconds());
    if (HasNoContainer() && stated_seconds == 0) RefuseIfEndsInZeros(file);
  }

  bool Read(std::vector<float>& out) {
    if (ended_) return false;
    const AVPacket* packet = demuxer_.NextPacket();
    ended_ = packet == nullptr;
    const bool follows_damage = last_was_damaged_;
    if (!ended_) damaged_packets_ += std::exchange(last_was_damaged_, false) ? 1 : 0;
    int status = Av().avcodec_send_packet(decoder_.get(), packet);
    while (status >= 0 &&
           (status = Av().avcodec_receive_frame(decoder_.get(), frame_.get())) >= 0) {
      Append(*frame_, out);
      if (!ended_) NoteHeard(*packet, *frame_);
    }
    if (status != AVERROR(EAGAIN) && status != AVERROR_EOF) {
      last_was_damaged_ = true;
      if (!follows_damage && !ended_) RefuseIfJoinedHere();
    }
    if (ended_) {
      Drain(out);
      CheckEnd();
    }
    return !ended_;
  }

  double stated_seconds = 0;

 private:
  const std::string& name() const { return demuxer_.file().name(); }

  void Append(const AVFrame& frame, std::vector<float>& out) {
    if (frame.nb_samples <= 0) return;
    if (frame.sample_rate != rate_ || rate_ == 0) {  // Joined MP3 files can change it.
      Drain(out);
      SetRate(frame.sample_rate);
    }
    mixer_.Add(frame, mono_);
    const double duration = static_cast<double>(frame.nb_samples) / rate_;
    seconds_ += duration;
    NoteGap(frame.best_effort_timestamp, duration);
    PassOn(out);
  }

  void PassOn(std::vector<float>& out) {
    for (const float sample : mono_) {
      if (!std::isfinite(sample)) Fail("{}: the sound is damaged: a sample is {}", name(), sample);
    }
    if (!mono_.empty()) Resample(mono_, out);
    mono_.clear();
  }

  // Gives what the mixer and the filter still hold.
  void Drain(std::vector<float>& out) {
    mixer_.Flush(mono_);
    PassOn(out);
    Resample({}, out);
  }

  // Bytes that follow a frame may be in its packet, so its end is judged by its samples.
  void NoteHeard(const AVPacket& packet, const AVFrame& frame) {
    constexpr int kSlackBytes = 4096;
    if (packet.pos < 0) return;
    heard_from_ = packet.pos;
    heard_to_ =
        packet.pos + kSlackBytes + int64_t{4} * frame.nb_samples * frame.ch_layout.nb_channels;
  }

  void RefuseIfJoinedHere() {
    if (!HasNoContainer()) return;
    RefuseIfAnotherStartsWithin(demuxer_.file(), std::max(heard_from_, searched_to_), heard_to_);
    searched_to_ = heard_to_;
  }

  // Only an APE tag, which may hold a cover, is that long.
  bool HasUnheardEnd() {
    constexpr int kFooterBytes = 160;  // Its own, and an ID3 tag.
    const MediaFile& file = demuxer_.file();
    return HasNoContainer() && heard_to_ > 0 && file.size() > heard_to_ &&
           file.Read(file.size() - kFooterBytes, kFooterBytes).find("APETAGEX") ==
               std::string::npos;
  }

  // A broadcast or a call can lose whole packets, and then only its clock shows it.
  void NoteGap(int64_t timestamp, double duration) {
    constexpr double kMinMissingSeconds = 0.25;
    if (timestamp == AV_NOPTS_VALUE) {
      if (clock_) *clock_ += duration;
      return;
    }
    const double start = static_cast<double>(timestamp) * av_q2d(demuxer_.stream().time_base);
    if (clock_ && start > *clock_ + kMinMissingSeconds) missing_seconds_ += start - *clock_;
    clock_ = start + duration;
  }

  void SetRate(int rate) {
    if (rate < kMinSampleRate || rate > kMaxSampleRate) {
      Fail("{}: expected {} to {} samples a second, found {}", name(), kMinSampleRate,
           kMaxSampleRate, rate);
    }
    rate_ = rate;
    resampler_.reset();
    if (rate == kAudioSampleRate) return;
    AVChannelLayout mono = {};
    mono.order = AV_CHANNEL_ORDER_NATIVE;
    mono.nb_channels = 1;
    mono.u.mask = AV_CH_LAYOUT_MONO;
    SwrContext* made = nullptr;
    Av().swr_alloc_set_opts2(&made, &mono, AV_SAMPLE_FMT_FLT, kAudioSampleRate, &mono,
                             AV_SAMPLE_FMT_FLT, rate, 0, nullptr);
    resampler_ = Own(made);
    Check(Av().swr_init(made));
  }

  // No samples: gives what the filter still holds.
  void Resample(std::span<const float> samples, std::vector<float>& out) {
    if (!resampler_) {
      out.insert(out.end(), samples.begin(), samples.end());
      return;
    }
    const auto count = static_cast<int>(samples.size());
    const int room = Check(Av().swr_get_out_samples(resampler_.get(), count));
    const size_t start = out.size();
    out.resize(start + room);
    auto* to = reinterpret_cast<uint8_t*>(out.data() + start);
    const auto* from = reinterpret_cast<const uint8_t*>(samples.data());
    const int made =
        Av().swr_convert(resampler_.get(), &to, room, count > 0 ? &from : nullptr, count);
    out.resize(start + Check(made));
  }

  int Check(int status) const {
    if (status < 0) Fail("{}: cannot resample the sound: {}", name(), AvErrorText(status));
    return status;
  }

  bool HasNoContainer() {
    const std::string_view format = demuxer_.format().iformat->name;
    return format == "flac" || format == "mp3" || format == "aac";
  }

  // FLAC and MP3 state their length in samples, and nowhere in bytes.
  bool StatesOnlySamples() { return stated_seconds > 0 && HasNoContainer(); }

  // So do these, but not all their packets tell how long they last.
  bool CountsItsSamples() {
    constexpr std::string_view kFormats[] = {"wv", "tta", "ape", "tak"};
    return std::ranges::count(kFormats, std::string_view(demuxer_.format().iformat->name)) > 0;
  }

  // Without decoding.
  double PacketSeconds() const {
    Demuxer again(demuxer_.file(), AVMEDIA_TYPE_AUDIO, Demuxer::Opening::kAgain);
    double ticks = 0;
    while (const AVPacket* packet = again.NextPacket()) {
      ticks += static_cast<double>(packet->duration);
    }
    return ticks * av_q2d(again.stream().time_base);
  }

  void RequireStatedLength(double seconds) const {
    constexpr double kPaddingSeconds = 0.3;  // An MP3 encoder's, at the lowest rate.
    if (seconds < stated_seconds - kPaddingSeconds) {
      Fail("{}: the file is truncated or damaged: it should last {:.1f} s, but holds {:.1f} s",
           name(), stated_seconds, seconds);
    }
  }

  void CheckEnd() {
    if (StatesOnlySamples() || CountsItsSamples()) RequireStatedLength(seconds_);
    if (seconds_ == 0) Fail("{}: it holds no sound that can be decoded", name());
    demuxer_.ReportWhatIsLeftOut();
    if (HasUnheardEnd()) {
      RefuseIfJoinedHere();
      Warn("{}: about {} at its end hold no sound of its format, and were left out", name(),
           HumanBytes(demuxer_.file().size() - heard_from_));
    }
    if (damaged_packets_ > 0) {
      Warn("{}: {} damaged packets of its sound were passed over", name(), damaged_packets_);
    } else if (missing_seconds_ > 0) {
      Warn("{}: its sound has gaps of {:.1f} s in all, which are closed up", name(),
           missing_seconds_);
    }
  }

  Demuxer demuxer_;
  AvPointer<AVCodecContext> decoder_;
  AvPointer<AVFrame> frame_;
  AvPointer<SwrContext> resampler_;  // Null if the rate is ours already.
  ChannelMixer mixer_;
  std::vector<float> mono_;
  int rate_ = 0;
  double seconds_ = 0;           // Decoded so far.
  std::optional<double> clock_;  // The file's own time at the end of that.
  double missing_seconds_ = 0;
  int64_t heard_from_ = 0;  // The bytes of the frame decoded last lie between these.
  int64_t heard_to_ = 0;
  int64_t searched_to_ = 0;
  int64_t damaged_packets_ = 0;
  bool last_was_damaged_ = false;  // Not counted yet: the very last packet is often a tag.
  bool ended_ = false;
};

AudioReader::AudioReader(const MediaFile& file) : state_(std::make_unique<State>(file)) {}

AudioReader::~AudioReader() = default;

bool AudioReader::Read(std::vector<float>& out) { return state_->Read(out); }

double AudioReader::stated_seconds() const { return state_->stated_seconds; }

}  // namespace culet
