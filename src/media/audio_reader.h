// The sound of a recording or a film as mono at kAudioSampleRate, a little at a time.
#pragma once

#include <memory>
#include <vector>

#include "media/media_file.h"

namespace culet {

// Channels are mixed as ChannelMixer says, and loudness is left as it is.
class AudioReader {
 public:
  explicit AudioReader(const MediaFile& file);
  ~AudioReader();
  AudioReader(const AudioReader&) = delete;
  AudioReader& operator=(const AudioReader&) = delete;

  // Appends some samples. Returns false once it has appended the last.
  bool Read(std::vector<float>& out);

  // What the file states, or 0.
  double stated_seconds() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace culet
