// Cuts sound of any length into pieces that the models were trained for.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "media/audio_reader.h"
#include "media/media_input.h"

namespace culet {

inline constexpr int kMaxPieceSeconds = 30;
// A shorter recording fills no mel frame, and is refused.
inline constexpr int kMinPieceSamples = 161;

// How many samples the first piece takes: all, up to 30 s. Else it ends in the middle of the
// quietest 0.2 s between its 15th and 30th second, the latest of equals, that leaves a second over.
size_t FirstPieceSamples(std::span<const float> samples);

class AudioCutter {
 public:
  explicit AudioCutter(const MediaFile& file) : name_(file.name()), reader_(file) {}

  // Empty after the last piece. Joined, the pieces are the whole sound.
  std::vector<float> Next();

  int64_t position() const { return position_; }  // Samples returned so far.
  double stated_seconds() const { return reader_.stated_seconds(); }

 private:
  std::string name_;
  AudioReader reader_;
  std::vector<float> pending_;
  int64_t position_ = 0;
};

}  // namespace culet
