// FFmpeg's libraries, loaded when a file first needs them. A distribution's build brings over a
// hundred others with it, which would slow the start of every run that has only text.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/crc.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswresample/swresample.h>
#include <libswscale/swscale.h>
}

#include <memory>
#include <new>
#include <string>

#include "media/media_file.h"

namespace culet {

// clang-format off
#define CULET_FFMPEG_FUNCTIONS(F) \
  F(av_dict_free) F(av_dict_set_int) F(av_frame_alloc) F(av_frame_free) F(av_free) \
  F(av_crc) F(av_crc_get_table) F(av_get_packed_sample_fmt) F(av_log_set_level) F(av_malloc) \
  F(av_opt_set) F(av_pix_fmt_desc_get) F(av_read_image_line2) F(av_strerror) \
  F(av_dict_get) F(av_get_bits_per_pixel) F(av_get_pix_fmt) F(avcodec_find_decoder_by_name) \
  F(av_new_packet) F(av_packet_alloc) F(av_packet_free) F(av_packet_unref) \
  F(avcodec_alloc_context3) F(avcodec_find_decoder) F(avcodec_flush_buffers) \
  F(avcodec_free_context) F(avcodec_get_name) F(avcodec_open2) F(avcodec_parameters_to_context) \
  F(avcodec_receive_frame) F(avcodec_send_packet) \
  F(av_guess_frame_rate) F(av_guess_sample_aspect_ratio) F(av_probe_input_buffer2) \
  F(av_read_frame) F(av_seek_frame) F(avformat_alloc_context) F(avformat_close_input) \
  F(avformat_find_stream_info) F(avformat_index_get_entry_from_timestamp) F(avformat_open_input) \
  F(avformat_index_get_entries_count) F(avio_alloc_context) F(avio_context_free) \
  F(sws_freeContext) F(sws_getCachedContext) F(sws_getCoefficients) F(sws_scale) \
  F(sws_setColorspaceDetails) \
  F(swr_alloc_set_opts2) F(swr_convert) F(swr_free) F(swr_get_out_samples) F(swr_init)
// clang-format on

struct Ffmpeg {
#define CULET_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  CULET_FFMPEG_FUNCTIONS(CULET_DECLARE)
#undef CULET_DECLARE
};

// Fails, saying how to install them, unless the versions that Culet was built with are there.
const Ffmpeg& Av();

std::string AvErrorText(int code);

struct AvDeleter {
  void operator()(AVCodecContext* codec) const { Av().avcodec_free_context(&codec); }
  void operator()(AVFormatContext* format) const { Av().avformat_close_input(&format); }
  void operator()(AVFrame* frame) const { Av().av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { Av().av_packet_free(&packet); }
  void operator()(SwrContext* resampler) const { Av().swr_free(&resampler); }
  void operator()(SwsContext* scaler) const { Av().sws_freeContext(scaler); }
  void operator()(AVIOContext* input) const {
    Av().av_free(input->buffer);
    Av().avio_context_free(&input);
  }
};

template <typename T>
using AvPointer = std::unique_ptr<T, AvDeleter>;

template <typename T>
AvPointer<T> Own(T* allocated) {
  if (allocated == nullptr) throw std::bad_alloc();
  return AvPointer<T>(allocated);
}

// Not yet open, so that the caller can set it up. Errors name `file`.
AvPointer<AVCodecContext> NewDecoder(AVCodecID id, const MediaFile& file);
void OpenDecoder(AVCodecContext& decoder, const MediaFile& file);

}  // namespace culet
