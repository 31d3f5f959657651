// Takes single frames from a film, in memory that does not depend on its length.
#pragma once

#include <cstdint>
#include <memory>

#include "media/media_file.h"
#include "media/media_input.h"
#include "media/video_info.h"

namespace culet {

struct VideoFrame {
  Image image;         // Upright and opaque, with the pixels' stored shape.
  double seconds = 0;  // When it appears; or, if it was taken before, the time asked for.
};

class VideoReader {
 public:
  VideoReader(const MediaFile& file, const VideoInfo& info);
  ~VideoReader();
  VideoReader(const VideoReader&) = delete;
  VideoReader& operator=(const VideoReader&) = delete;

  // The frame that shows at `seconds`, which must not fall from one call to the next.
  VideoFrame FrameAt(double seconds);

  int64_t decoded_frames() const;
  // After the last frame: warns of what was passed over on the way, as a player would pass it.
  void ReportDamage() const;

 private:
  class State;
  class Animation;
  std::unique_ptr<State> state_;  // One of these two is null.
  std::unique_ptr<Animation> animation_;
};

}  // namespace culet
