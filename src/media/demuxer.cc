#include "media/demuxer.h"

#include <algorithm>
#include <cstdio>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "media/container_check.h"
#include "media/limits.h"
#include "media/picture_header.h"

namespace culet {
namespace {

constexpr int kBufferBytes = 1 << 16;
// What cameras, recorders, broadcasts and editors write. The rest of FFmpeg's are playlists,
// devices, pictures, subtitles and the formats of old games, whose little-used code strangers need
// not reach.
constexpr char kAllowedDemuxers[] =
    // Films,
    "mov,matroska,avi,mpegts,mpeg,flv,live_flv,asf,ogg,mxf,gxf,dv,rm,nut,ivf,wtv,dhav,gif,apng,"
    // bare video,
    "h264,hevc,vvc,mpegvideo,m4v,h263,obu,av1,mpjpeg,yuv4mpegpipe,"
    // and sound.
    "wav,w64,aiff,caf,au,voc,sox,ircam,nistsphere,dsf,iff,mp3,aac,loas,ac3,eac3,dts,dtshd,truehd,"
    "mlp,flac,wv,ape,tta,tak,shn,mpc,mpc8,oma,xwma,amr,qcp,dss,ilbc,gsm";

// A demuxer's name is a list, such as "matroska,webm".
bool IsAllowed(std::string_view name) {
  return fmt::format(",{},", kAllowedDemuxers)
             .find(fmt::format(",{},", name.substr(0, name.find(',')))) != std::string::npos;
}

bool IsTrack(const AVStream& stream, AVMediaType type) {
  return stream.codecpar->codec_type == type &&
         (stream.disposition & AV_DISPOSITION_ATTACHED_PIC) == 0;
}

// WebM keeps alpha beside the frames, where only libvpx looks.
const AVCodec* FindAlphaDecoder(const AVStream& stream) {
  const AVCodecID codec = stream.codecpar->codec_id;
  if ((codec != AV_CODEC_ID_VP8 && codec != AV_CODEC_ID_VP9) ||
      Av().av_dict_get(stream.metadata, "alpha_mode", nullptr, 0) == nullptr) {
    return nullptr;
  }
  return Av().avcodec_find_decoder_by_name(codec == AV_CODEC_ID_VP8 ? "libvpx" : "libvpx-vp9");
}

}  // namespace

Demuxer::Demuxer(MediaFile file, AVMediaType type, Opening opening) : file_(std::move(file)) {
  packet_ = Own(Av().av_packet_alloc());
  auto* buffer = static_cast<unsigned char*>(Av().av_malloc(kBufferBytes));
  if (buffer == nullptr) throw std::bad_alloc();
  input_ = Own(Av().avio_alloc_context(buffer, kBufferBytes, /*write_flag=*/0, this, ReadBytes,
                                       nullptr, SeekBytes));
  const AVInputFormat* demuxer = Probe(type);
  if (opening == Opening::kFirst) {
    CheckContainer(file_, demuxer->name, /*will_be_read_whole=*/type == AVMEDIA_TYPE_AUDIO);
  }

  AVFormatContext* format = Own(Av().avformat_alloc_context()).release();
  format->pb = input_.get();
  format->io_open = [](auto...) -> int { return AVERROR(EPERM); };
  Av().av_opt_set(format, "format_whitelist", kAllowedDemuxers, 0);  // For nested ones.
  Av().av_opt_set(format, "protocol_whitelist", "none", 0);
  const int status = Av().avformat_open_input(&format, "", demuxer, nullptr);
  format_.reset(format);  // Null if that failed.
  Check(status);
  FindStreamInfo();

  stream_ = FindStream(type);
  if (stream_ == nullptr) {
    Fail("{}: it has no {}", file_.name(), type == AVMEDIA_TYPE_VIDEO ? "video" : "sound");
  }
  if (IsMatroska()) return;  // Its stated duration is that of its longest stream.
  for (AVStream* other : std::span(format->streams, format->nb_streams)) {
    if (other != stream_) other->discard = AVDISCARD_ALL;
  }
}

const AVInputFormat* Demuxer::Probe(AVMediaType type) {
  const AVInputFormat* demuxer = nullptr;
  const int status = Av().av_probe_input_buffer2(input_.get(), &demuxer, "", nullptr, 0, 0);
  if (read_error_) std::rethrow_exception(read_error_);
  ByteReader bytes(file_);
  const bool is_still = IsHeif(bytes) && !IsHeifSequence(bytes);  // It would pass for an MP4.
  if (status >= 0 && IsAllowed(demuxer->name) && !is_still) return demuxer;
  const std::string found = SniffPicture(bytes) ? fmt::format("a picture (see {})", Spell("image"))
                            : status >= 0       ? fmt::format("the format {}", demuxer->name)
                                                : "something else";
  Fail("{}: expected {}, found {}", file_.name(),
       type == AVMEDIA_TYPE_VIDEO ? "a video such as MP4, MOV, WebM, MKV or GIF"
                                  : "a recording such as WAV, MP3, FLAC, Ogg or M4A",
       found);
}

// This decodes a frame or two of each stream, so the limit on pixels must hold already.
void Demuxer::FindStreamInfo() {
  std::vector<AVDictionary*> options(format_->nb_streams);
  for (AVDictionary*& option : options) {
    Av().av_dict_set_int(&option, "max_pixels", kMaxFramePixels, 0);
  }
  const int status =
      Av().avformat_find_stream_info(format_.get(), options.empty() ? nullptr : options.data());
  for (AVDictionary*& option : options) Av().av_dict_free(&option);
  Check(status);
}

AVStream* Demuxer::FindStream(AVMediaType type) const {
  const auto rank = [](const AVStream& stream) {
    return std::tuple(Av().avcodec_find_decoder(stream.codecpar->codec_id) != nullptr,
                      stream.nb_frames != 1,  // An animated AVIF also has its first frame apart.
                      (stream.disposition & AV_DISPOSITION_DEFAULT) != 0);
  };
  AVStream* chosen = nullptr;
  for (AVStream* stream : std::span(format_->streams, format_->nb_streams)) {
    if (!IsTrack(*stream, type)) continue;
    if (chosen == nullptr || rank(*stream) > rank(*chosen)) chosen = stream;
  }
  return chosen;
}

AvPointer<AVCodecContext> Demuxer::MakeDecoder(int threads) const {
  const AVCodec* with_alpha = FindAlphaDecoder(*stream_);
  AvPointer<AVCodecContext> decoder = with_alpha != nullptr
                                          ? Own(Av().avcodec_alloc_context3(with_alpha))
                                          : NewDecoder(stream_->codecpar->codec_id, file_);
  Check(Av().avcodec_parameters_to_context(decoder.get(), stream_->codecpar));
  decoder->pkt_timebase = stream_->time_base;
  decoder->max_pixels = kMaxFramePixels;
  decoder->thread_count = threads;
  OpenDecoder(*decoder, file_);
  return decoder;
}

const AVPacket* Demuxer::NextPacket() {
  while (true) {
    Av().av_packet_unref(packet_.get());
    const int status = Av().av_read_frame(format_.get(), packet_.get());
    // Several demuxers meet the end, or a tag after it, with an error of their own.
    if (!read_error_ && (status == AVERROR_EOF || (status < 0 && input_->eof_reached != 0))) {
      return nullptr;
    }
    Check(status);
    NoteTime(*packet_);
    if (packet_->stream_index == stream_->index && packet_->size > 0) return packet_.get();
  }
}

bool Demuxer::Seek(int64_t timestamp) {
  return Av().av_seek_frame(format_.get(), stream_->index, timestamp, AVSEEK_FLAG_BACKWARD) >= 0;
}

bool Demuxer::SeekToByte(int64_t offset) {
  return Av().av_seek_frame(format_.get(), -1, offset, AVSEEK_FLAG_BYTE) >= 0;
}

bool Demuxer::IsMatroska() const {
  return std::string_view(format_->iformat->name).starts_with("matroska");
}

void Demuxer::NoteTime(const AVPacket& packet) {
  if (packet.pts == AV_NOPTS_VALUE) return;
  const double end = static_cast<double>(packet.pts) + static_cast<double>(packet.duration);
  const AVRational unit = format_->streams[packet.stream_index]->time_base;
  latest_seconds_ = std::max(latest_seconds_, end * av_q2d(unit));
}

void Demuxer::ReportWhatIsLeftOut() const {
  constexpr double kSlackSeconds = 1;
  const AVMediaType type = stream_->codecpar->codec_type;
  int tracks = 0;
  int place = 0;
  for (const AVStream* stream : std::span(format_->streams, format_->nb_streams)) {
    if (IsTrack(*stream, type)) ++tracks;
    if (stream == stream_) place = tracks;
  }
  if (tracks > 1) {
    Notice("{}: of its {} {} tracks only number {} is used", file_.name(), tracks,
           type == AVMEDIA_TYPE_VIDEO ? "video" : "sound", place);
  }
  // One that was written to a pipe states no size. A stated duration may also be wrong.
  const double stated = static_cast<double>(format_->duration) / AV_TIME_BASE;
  if (IsMatroska() && format_->duration_estimation_method != AVFMT_DURATION_FROM_BITRATE &&
      latest_seconds_ < stated - kSlackSeconds) {
    Warn("{}: it should last {:.1f} s, but ends at {:.1f} s; the rest may be damaged", file_.name(),
         stated, latest_seconds_);
  }
}

int Demuxer::ReadBytes(void* self, uint8_t* out, int size) {
  Demuxer& demuxer = *static_cast<Demuxer*>(self);
  try {
    const auto count = static_cast<int>(demuxer.file_.ReadInto(
        demuxer.position_, {reinterpret_cast<char*>(out), static_cast<size_t>(size)}));
    demuxer.position_ += count;
    return count > 0 ? count : AVERROR_EOF;
  } catch (...) {
    demuxer.read_error_ = std::current_exception();
    return AVERROR(EIO);
  }
}

// FFmpeg makes every other kind of seek absolute itself.
int64_t Demuxer::SeekBytes(void* self, int64_t offset, int whence) {
  Demuxer& demuxer = *static_cast<Demuxer*>(self);
  if (whence == AVSEEK_SIZE) return demuxer.file_.size();
  if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  return demuxer.position_ = offset;
}

void Demuxer::Check(int status) const {
  if (read_error_) std::rethrow_exception(read_error_);
  if (status < 0)
    Fail("{}: the file is truncated or damaged: {}", file_.name(), AvErrorText(status));
}

}  // namespace culet
