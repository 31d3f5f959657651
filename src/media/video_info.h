// A film's size and timing, found without decoding it, and the moments to take from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "media/media_file.h"
#include "media/orientation.h"

namespace culet {

struct VideoInfo {
  Size size;  // As it is shown: upright, in square pixels.
  Orientation orientation;
  bool has_sound = false;
  bool is_webp = false;      // Which FFmpeg cannot read.
  size_t decoder_bytes = 0;  // What a VideoReader takes at its peak.
  double seconds = 0;
  int64_t frames = 0;
  double steady_rate = 0;           // Frames a second, or 0 if that varies.
  int64_t first_timestamp = 0;      // In the stream's own unit. Times count from it.
  std::vector<double> frame_times;  // Of every frame, if there are few enough to take them all.
};

// A small file, or one that states no duration, is read through; of another only the end is read.
VideoInfo InspectVideo(const MediaFile& file);

// Duration times `fps`, at least one and at most `max_frames` and `frames`.
int SampledFrameCount(double seconds, int64_t frames, double fps, int max_frames);

// In seconds, spread evenly over the whole film. At a steady rate, the k-th of N is the time of
// frame floor(k frames / N), as in the reference.
std::vector<double> SampleTimes(const VideoInfo& info, double fps, int max_frames);

}  // namespace culet
