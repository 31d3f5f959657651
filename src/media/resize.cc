#include "media/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/arithmetic.h"

namespace culet {
namespace {

// Both passes filter this many bytes side by side, in a loop that compilers vectorise.
constexpr int kStripPixels = 16;
constexpr size_t kLanes = 3 * kStripPixels;
constexpr int kMaxWeightBits = 22;

double Cubic(double x) {
  constexpr double kA = -0.5;
  x = std::abs(x);
  if (x < 1) return ((kA + 2) * x - (kA + 3)) * x * x + 1;
  return x < 2 ? ((kA * x - 5 * kA) * x + 8 * kA) * x - 4 * kA : 0;
}

// The fixed-point weights of one axis.
class Filter {
 public:
  Filter(int in, int out) {
    const double scale = static_cast<double>(in) / out;
    const double support = 2 * std::max(scale, 1.0);
    const double inverse = scale >= 1 ? 1 / scale : 1;
    std::vector<double> exact;
    for (int i = 0; i < out; ++i) {
      const double centre = scale * (i + 0.5);
      const int first = std::max(static_cast<int>(std::trunc(centre - support + 0.5)), 0);
      const int end = std::min(static_cast<int>(std::trunc(centre + support + 0.5)), in);
      taps_.push_back({first, end - first, exact.size()});
      double total = 0;
      for (int j = first; j < end; ++j) {
        total += exact.emplace_back(Cubic((j - centre + 0.5) * inverse));
      }
      for (size_t j = taps_.back().weights; j < exact.size(); ++j) exact[j] /= total;
    }
    // As many bits as leave the largest weight within 16.
    const double largest = *std::ranges::max_element(exact);
    while (bits_ < kMaxWeightBits && std::lround(std::ldexp(largest, bits_ + 1)) < 1 << 15) ++bits_;
    weights_.reserve(exact.size());
    for (const double weight : exact) {
      weights_.push_back(static_cast<int16_t>(std::lround(std::ldexp(weight, bits_))));
    }
  }

  // Output `index` for kLanes bytes of each input, which lie `stride` apart.
  std::array<uint8_t, kLanes> Apply(int index, const uint8_t* in, size_t stride) const {
    const Taps& taps = taps_[index];
    std::array<int32_t, kLanes> sums;
    sums.fill(1 << (bits_ - 1));
    in += taps.first * stride;
    for (int j = 0; j < taps.count; ++j, in += stride) {
      const int16_t weight = weights_[taps.weights + j];
      for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += weight * int16_t{in[lane]};
    }
    std::array<uint8_t, kLanes> out;
    for (size_t lane = 0; lane < kLanes; ++lane) {
      out[lane] = static_cast<uint8_t>(std::min(std::max(sums[lane] >> bits_, 0), 255));
    }
    return out;
  }

 private:
  struct Taps {
    int first;
    int count;
    size_t weights;  // Where they start in `weights_`.
  };

  std::vector<Taps> taps_;
  std::vector<int16_t> weights_;
  int bits_ = 0;
};

// Strips of rows are turned on their side, so that a lane is a row's channel.
Image ResizeWidth(const Image& in, int width) {
  const Filter filter(in.width, width);
  Image out = {width, in.height, std::vector<uint8_t>(size_t{3} * width * in.height)};
  std::vector<uint8_t> strip(kLanes * in.width);  // [in.width, kStripPixels, 3]
  const size_t in_stride = size_t{3} * in.width;
  const size_t out_stride = size_t{3} * width;
  for (int top = 0; top < in.height; top += kStripPixels) {
    const size_t rows = std::min(kStripPixels, in.height - top);
    const uint8_t* from = &in.pixels[top * in_stride];
    uint8_t* column = strip.data();
    for (int x = in.width; x > 0; --x, from += 3, column += kLanes) {
      for (size_t y = 0; y < rows; ++y) std::memcpy(column + 3 * y, from + y * in_stride, 3);
    }
    uint8_t* to = &out.pixels[top * out_stride];
    for (int x = 0; x < width; ++x, to += 3) {
      const std::array<uint8_t, kLanes> made = filter.Apply(x, strip.data(), kLanes);
      for (size_t y = 0; y < rows; ++y) std::memcpy(to + y * out_stride, &made[3 * y], 3);
    }
  }
  return out;
}

Image ResizeHeight(Image in, int height) {
  const Filter filter(in.height, height);
  const size_t stride = size_t{3} * in.width;
  in.pixels.resize(in.pixels.size() + RoundUp(stride, kLanes) - stride);  // For the last lanes.
  Image out = {in.width, height, std::vector<uint8_t>(stride * height)};
  for (int y = 0; y < height; ++y) {
    for (size_t x = 0; x < stride; x += kLanes) {
      std::memcpy(&out.pixels[y * stride + x], filter.Apply(y, &in.pixels[x], stride).data(),
                  std::min(kLanes, stride - x));
    }
  }
  return out;
}

}  // namespace

Image Resize(Image image, Size size) {
  if (image.width != size.width) image = ResizeWidth(image, size.width);
  if (image.height != size.height) image = ResizeHeight(std::move(image), size.height);
  return image;
}

}  // namespace culet
