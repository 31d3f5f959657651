#include "media/mel.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "media/media_input.h"

namespace culet {
namespace {

constexpr int kWindow = 2 * kMelHop;
constexpr int kFftBits = 9;
constexpr int kFftSize = 1 << kFftBits;
constexpr int kFrequencies = kFftSize / 2 + 1;
constexpr double kFloor = 0.001;

using Spectrum = std::array<double, kFrequencies>;

// A triangle over the frequencies from `first` on.
struct MelFilter {
  int first = 0;
  std::vector<double> weights;
};

// Edges are evenly spaced in mel; between them the weights are linear in Hz.
std::vector<MelFilter> MakeFilters() {
  const double top = 2595 * std::log10(1 + kAudioSampleRate / 2.0 / 700);
  const auto edge = [&](int i) {
    return 700 * (std::pow(10, top * i / (kMelBins + 1) / 2595) - 1);
  };
  std::vector<MelFilter> filters(kMelBins);
  for (int bin = 0; bin < kMelBins; ++bin) {
    const double low = edge(bin);
    const double peak = edge(bin + 1);
    const double high = edge(bin + 2);
    for (int k = 0; k < kFrequencies; ++k) {
      const double hertz = static_cast<double>(k) * kAudioSampleRate / kFftSize;
      const double weight = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (weight <= 0) continue;
      if (filters[bin].weights.empty()) filters[bin].first = k;
      filters[bin].weights.push_back(weight);
    }
  }
  return filters;
}

// A radix-2 transform in float64. FFmpeg has one, but its bits depend on the CPU and the version,
// and they would reach the logits.
class FrameTransform {
 public:
  FrameTransform() {
    constexpr double kTurn = 2 * std::numbers::pi;
    for (int i = 0; i < kWindow; ++i) {
      hann_[i] = static_cast<float>(0.5 - 0.5 * std::cos(kTurn * i / kWindow));
      for (int bit = 0; bit < kFftBits; ++bit) {
        reversed_[i] |= (i >> bit & 1) << (kFftBits - 1 - bit);
      }
    }
    for (int i = 0; i < kFftSize / 2; ++i) {
      cosines_[i] = std::cos(kTurn * i / kFftSize);
      sines_[i] = -std::sin(kTurn * i / kFftSize);
    }
  }

  // Of the window that begins at `start`, which may lie before the first sample.
  Spectrum Magnitudes(std::span<const float> samples, int64_t start) const {
    std::array<double, kFftSize> real{};
    std::array<double, kFftSize> imaginary{};
    for (int i = start < 0 ? static_cast<int>(-start) : 0; i < kWindow; ++i) {
      real[reversed_[i]] = samples[start + i] * hann_[i];
    }
    for (int half = 1; half < kFftSize; half *= 2) {
      const int stride = kFftSize / 2 / half;
      for (int group = 0; group < kFftSize; group += 2 * half) {
        for (int i = 0, angle = 0; i < half; ++i, angle += stride) {
          const int even = group + i;
          const int odd = even + half;
          const double x = real[odd] * cosines_[angle] - imaginary[odd] * sines_[angle];
          const double y = real[odd] * sines_[angle] + imaginary[odd] * cosines_[angle];
          real[odd] = real[even] - x;
          imaginary[odd] = imaginary[even] - y;
          real[even] += x;
          imaginary[even] += y;
        }
      }
    }
    Spectrum magnitudes;
    for (int k = 0; k < kFrequencies; ++k) {
      magnitudes[k] = std::sqrt(real[k] * real[k] + imaginary[k] * imaginary[k]);
    }
    return magnitudes;
  }

 private:
  std::array<float, kWindow> hann_{};
  std::array<int, kWindow> reversed_{};
  std::array<double, kFftSize / 2> cosines_{};
  std::array<double, kFftSize / 2> sines_{};
};

}  // namespace

std::vector<float> LogMel(std::span<const float> samples) {
  static const std::vector<MelFilter> filters = MakeFilters();
  static const FrameTransform transform;
  const int frames = MelFrames(static_cast<int64_t>(samples.size()));
  std::vector<float> features;
  features.reserve(static_cast<size_t>(frames) * kMelBins);
  for (int64_t frame = 0; frame < frames; ++frame) {
    const Spectrum magnitudes = transform.Magnitudes(samples, (frame - 1) * kMelHop);
    for (const MelFilter& filter : filters) {
      double sum = 0;
      for (size_t i = 0; i < filter.weights.size(); ++i) {
        sum += filter.weights[i] * magnitudes[filter.first + i];
      }
      features.push_back(static_cast<float>(std::log(sum + kFloor)));
    }
  }
  return features;
}

}  // namespace culet
