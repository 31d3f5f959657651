#include "media/channel_mixer.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace culet {
namespace {

template <typename Sample>
void HoldAs(const AVFrame& frame, bool packed, double zero, double full,
            std::vector<double>& held) {
  const size_t channels = frame.ch_layout.nb_channels;
  const size_t count = frame.nb_samples;
  const size_t start = held.size();
  held.resize(start + count * channels);
  for (size_t channel = 0; channel < channels; ++channel) {
    const auto* plane = reinterpret_cast<const Sample*>(frame.extended_data[packed ? 0 : channel]);
    for (size_t i = 0; i < count; ++i) {
      const auto sample = static_cast<double>(plane[packed ? i * channels + channel : i]);
      held[start + i * channels + channel] = (sample - zero) / full;
    }
  }
}

void Hold(const AVFrame& frame, std::vector<double>& held) {
  const AVSampleFormat type =
      Av().av_get_packed_sample_fmt(static_cast<AVSampleFormat>(frame.format));
  const bool packed = type == frame.format;
  switch (type) {
    case AV_SAMPLE_FMT_U8:
      return HoldAs<uint8_t>(frame, packed, 128, 128, held);
    case AV_SAMPLE_FMT_S16:
      return HoldAs<int16_t>(frame, packed, 0, 0x1p15, held);
    case AV_SAMPLE_FMT_S32:
      return HoldAs<int32_t>(frame, packed, 0, 0x1p31, held);
    case AV_SAMPLE_FMT_S64:
      return HoldAs<int64_t>(frame, packed, 0, 0x1p63, held);
    case AV_SAMPLE_FMT_DBL:
      return HoldAs<double>(frame, packed, 0, 1, held);
    default:
      return HoldAs<float>(frame, packed, 0, 1, held);
  }
}

// Of the pairs that `first` and `second` give at every `step` below `end`, times their number.
double SumOfCentredProducts(size_t end, size_t step, const auto& first, const auto& second) {
  double count = 0;
  double firsts = 0;
  double seconds = 0;
  double products = 0;
  for (size_t at = 0; at < end; at += step, ++count) {
    const double a = first(at);
    const double b = second(at);
    firsts += a;
    seconds += b;
    products += a * b;
  }
  return products - firsts * seconds / count;
}

}  // namespace

void ChannelMixer::Add(const AVFrame& frame, std::vector<float>& mono) {
  constexpr size_t kMaxHeld = 1 << 18;
  const size_t channels = frame.ch_layout.nb_channels;
  if (channels != signs_.size()) {
    Flush(mono);
    signs_.assign(channels, 1);
  }
  Hold(frame, held_);
  if (held_.size() >= std::min(channels * frame.sample_rate / 4, kMaxHeld)) Flush(mono);
}

void ChannelMixer::Flush(std::vector<float>& mono) {
  if (held_.empty()) return;
  const size_t channels = signs_.size();
  if (channels > 1) ChooseSigns();
  for (size_t at = 0; at < held_.size(); at += channels) {
    mono.push_back(static_cast<float>(Mixed(at) / static_cast<double>(channels)));
  }
  held_.clear();
}

// The sum of unrelated channels has the power of them all, and that of a wide stereo recording not
// much less. Once channels are inverted, they stay so until the plain sum loses nothing.
void ChannelMixer::ChooseSigns() {
  constexpr double kCancelledShare = 0.3;
  std::vector<double> powers(signs_.size());
  for (size_t i = 0; i < powers.size(); ++i) powers[i] = Covariance(i, i);
  const double total = std::accumulate(powers.begin(), powers.end(), 0.0);
  const double needed = std::ranges::count(signs_, -1.0) > 0 ? total : kCancelledShare * total;
  std::ranges::fill(signs_, 1);
  if (!(MixedVariance() < needed)) return;
  const size_t loudest = std::ranges::max_element(powers) - powers.begin();
  // The first channel keeps its sign, whichever is the loudest at the moment.
  const bool first_opposes = Covariance(0, loudest) < 0;
  for (size_t i = 1; i < signs_.size(); ++i) {
    if ((Covariance(i, loudest) < 0) != first_opposes) signs_[i] = -1;
  }
}

double ChannelMixer::Covariance(size_t first, size_t second) const {
  return SumOfCentredProducts(
      held_.size(), signs_.size(), [&](size_t at) { return held_[at + first]; },
      [&](size_t at) { return held_[at + second]; });
}

double ChannelMixer::MixedVariance() const {
  const auto mixed = [&](size_t at) { return Mixed(at); };
  return SumOfCentredProducts(held_.size(), signs_.size(), mixed, mixed);
}

double ChannelMixer::Mixed(size_t start) const {
  return std::inner_product(signs_.begin(), signs_.end(), &held_[start], 0.0);
}

}  // namespace culet
