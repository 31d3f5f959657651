#include "media/audio_cutter.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"

namespace culet {
namespace {

constexpr size_t kMaxPiece = size_t{kMaxPieceSeconds} * kAudioSampleRate;
constexpr size_t kMinRest = kAudioSampleRate;
constexpr size_t kStep = kAudioSampleRate / 50;
constexpr size_t kHalfPauseSteps = 5;

}  // namespace

size_t FirstPieceSamples(std::span<const float> samples) {
  if (samples.size() <= kMaxPiece) return samples.size();
  const size_t last = std::min(kMaxPiece, samples.size() - kMinRest) / kStep;
  std::vector<double> energies(last + kHalfPauseSteps);  // Of each step.
  for (size_t i = 0; i < energies.size() * kStep; ++i) {
    energies[i / kStep] += double{samples[i]} * samples[i];
  }
  size_t cut = 0;
  double least = std::numeric_limits<double>::infinity();
  for (size_t step = kMaxPiece / 2 / kStep; step <= last; ++step) {
    const double* middle = energies.data() + step;
    const double energy = std::accumulate(middle - kHalfPauseSteps, middle + kHalfPauseSteps, 0.0);
    if (energy <= least) {
      least = energy;
      cut = step * kStep;
    }
  }
  return cut == 0 ? last * kStep : cut;
}

std::vector<float> AudioCutter::Next() {
  while (pending_.size() < kMaxPiece + kMinRest && reader_.Read(pending_)) {
  }
  if (position_ == 0 && pending_.size() < kMinPieceSamples) {
    Fail("{}: the sound is too short: expected more than 10 ms, found {:.1f}", name_,
         1000.0 * static_cast<double>(pending_.size()) / kAudioSampleRate);
  }
  const auto end = pending_.begin() + static_cast<ptrdiff_t>(FirstPieceSamples(pending_));
  std::vector<float> piece(pending_.begin(), end);
  pending_.erase(pending_.begin(), end);
  position_ += std::ssize(piece);
  return piece;
}

}  // namespace culet
