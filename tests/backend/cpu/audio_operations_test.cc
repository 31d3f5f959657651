#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "backend/operations/harness.h"

namespace culet {
namespace {

using AudioOperations = EachBackend;
CULET_FOR_EACH_BACKEND(AudioOperations);

constexpr int kSteps = 200;  // An interrupted run looks back across a cut.

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

TEST_P(AudioOperations, SiluAndGluHoldFromTinyToHuge) {
  constexpr int kHalf = 101;
  Inputs x(1, 2 * kHalf, 1);
  for (int i = 0; i < kHalf; ++i) {
    x[0][kHalf + i] = std::pow(i % 2 == 0 ? 1.2F : -1.2F, static_cast<float>(i - 51));
  }
  const auto apply = [&](op::Activation function) {
    return RunWhole([&](auto& ops) { return ops.Activate(x.Read(ops), function); }, 1).front();
  };
  const Row silu = apply(op::Activation::kSilu);
  const Row glu = apply(op::Activation::kGlu);
  ASSERT_EQ(std::ssize(glu), kHalf);
  for (int i = 0; i < kHalf; ++i) {
    const double gate = x[0][kHalf + i];
    ASSERT_NEAR(silu[kHalf + i], gate * Sigmoid(gate), 4e-7 * std::abs(gate));
    ASSERT_NEAR(glu[i], x[0][i] * Sigmoid(gate), 4e-7 * std::abs(x[0][i]));
  }
}

TEST_P(AudioOperations, AMaskCoversEqualRunsOfARelu) {
  Inputs x(1, 6, 1);
  Inputs mask(1, 2, 1);
  x.values = {1, -2, 3, 4, -5, 6};
  mask.values = {1, 0};
  const auto relu = [&](ProgramBuilder& ops) {
    return ops.MaskedRelu(x.Read(ops), mask.Read(ops));
  };
  EXPECT_EQ(RunWhole(relu, 1).front(), (Row{1, 0, 3, 0, 0, 0}));
}

TEST_P(AudioOperations, AStridedConvolutionReachesIntoTheRowBefore) {
  constexpr int kFrequencies = 6;
  for (const auto& shape : {std::tuple{4, 1, 40}, {2, 5, 32}, {2, 3, 7}}) {
    const int times = std::get<0>(shape);  // In a row.
    const int channels = std::get<1>(shape);
    const int outputs = std::get<2>(shape);
    const Inputs x(kSteps, times * kFrequencies * channels, 1);
    const Inputs kernel(9 * channels, outputs, 2);
    const auto convolve = [&](ProgramBuilder& ops) {
      return ops.StridedConvolution(x.Read(ops), kernel.values, kFrequencies, channels);
    };
    const auto expected = [&](int time, int frequency, int output) {
      double sum = 0;
      for (int tap = 0; tap < 9; ++tap) {
        const int t = 2 * time + tap / 3 - 1;
        const int f = 2 * frequency + tap % 3 - 1;
        for (int c = 0; c < channels && t >= 0 && f >= 0; ++c) {
          sum +=
              x.values[(t * kFrequencies + f) * channels + c] * kernel[tap * channels + c][output];
        }
      }
      return sum;
    };
    int index = 0;
    for (const Row& row : RunWhole(convolve, kSteps)) {
      for (const float value : row) {
        const int place = index / outputs;
        ASSERT_NEAR(value, expected(place / 3, place % 3, index % outputs), 2e-5) << index;
        ++index;
      }
    }
    EXPECT_EQ(index, kSteps * times / 2 * 3 * outputs);
  }
}

TEST_P(AudioOperations, ADepthwiseConvolutionSeesOnlyThePast) {
  const Inputs x(kSteps, 19, 1);
  const Inputs taps(5, 19, 2);
  const Rows out =
      RunWhole([&](auto& ops) { return ops.CausalConvolution(x.Read(ops), taps.values); }, kSteps);
  for (int t = 0; t < kSteps; ++t) {
    for (int i = 0; i < x.width; ++i) {
      double sum = 0;
      for (int j = std::max(4 - t, 0); j < 5; ++j) sum += taps[j][i] * x[t - 4 + j][i];
      ASSERT_NEAR(out[t][i], sum, 5e-6);
    }
  }
}

TEST_P(AudioOperations, BandedAttentionSeesTwelveKeysUnderACap) {
  constexpr int kHead = 20;
  constexpr float kCap = 4;  // The scores' deviation is 6.
  const Inputs q(kSteps, 2 * kHead, 1);
  const Inputs k(kSteps, 2 * kHead, 2);
  const Inputs v(kSteps, 2 * kHead, 3);
  const Inputs r(kSteps, 2 * kHead, 4);
  const auto attend = [&](ProgramBuilder& ops) {
    return ops.BandedAttention(
        {q.Read(ops), k.Read(ops), v.Read(ops), r.Read(ops), kHead, 12, kCap});
  };
  const Rows out = RunWhole(attend, kSteps);
  for (int t = 0; t < kSteps; ++t) {
    for (const int first : {0, kHead}) {
      std::vector<double> sums(kHead);
      double total = 0;
      for (int back = 0; back <= std::min(t, 11); ++back) {
        double score = 0;
        for (int i = first; i < first + kHead; ++i)
          score += q[t][i] * (k[t - back][i] + r[back][i]);
        const double weight = std::exp(kCap * std::tanh(score / kCap));
        total += weight;
        for (int i = 0; i < kHead; ++i) sums[i] += weight * v[t - back][first + i];
      }
      for (int i = 0; i < kHead; ++i) ASSERT_NEAR(out[t][first + i], sums[i] / total, 1e-5) << t;
    }
  }
}

}  // namespace
}  // namespace culet
