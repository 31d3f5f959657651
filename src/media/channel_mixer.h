// From any number of channels to one.
#pragma once

#include <vector>

#include "media/ffmpeg.h"

namespace culet {

// Gives the plain mean, as the reference does; swresample would weigh channels by their places. But
// where channels cancel, as with a microphone that is wired the wrong way round, those that oppose
// the others are inverted first. That is judged for each quarter of a second.
class ChannelMixer {
 public:
  // Both append to `mono`. Add() holds samples back until it has enough to judge.
  void Add(const AVFrame& frame, std::vector<float>& mono);
  void Flush(std::vector<float>& mono);

 private:
  void ChooseSigns();
  double Covariance(size_t first, size_t second) const;
  double MixedVariance() const;
  double Mixed(size_t start) const;

  std::vector<double> held_;   // [samples, channels], nominally in [-1, 1].
  std::vector<double> signs_;  // 1 or -1 for each channel.
};

}  // namespace culet
