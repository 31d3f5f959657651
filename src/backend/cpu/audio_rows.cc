#include "backend/cpu/audio_rows.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/rows.h"

namespace culet::cpu {
namespace {

// q . (k + r), in several sums so that the compiler may use vectors.
float RelativeScore(const float* q, const float* k, const float* r, int count) {
  constexpr int kSums = 8;
  float sums[kSums] = {};
  int i = 0;
  for (; i + kSums <= count; i += kSums) {
    for (int j = 0; j < kSums; ++j) sums[j] += q[i + j] * (k[i + j] + r[i + j]);
  }
  float total = 0;
  for (; i < count; ++i) total += q[i] * (k[i] + r[i]);
  for (const float sum : sums) total += sum;
  return total;
}

}  // namespace

void ConvolveRow(const op::StridedConvolution& op, const KernelTable& kernels, RowSpan x, int width,
                 int row, float* out) {
  const int outputs = static_cast<int>(op.kernel.size()) / (9 * op.channels);
  const int time_floats = op.frequencies * op.channels;
  for (int centre = 0; centre < width; centre += 2 * time_floats) {
    for (int frequency = 0; frequency < op.frequencies; frequency += 2, out += outputs) {
      std::fill_n(out, outputs, 0.0F);
      // With an even count, only the taps below the first frequency and time fall on padding.
      const int skipped = frequency == 0 ? 1 : 0;
      for (int tap = row == 0 && centre == 0 ? 1 : 0; tap < 3; ++tap) {
        const int offset = centre + (tap - 1) * time_floats;
        const float* time =
            offset >= 0 ? RowAt(x, row) + offset : RowAt(x, row - 1) + width + offset;
        kernels.accumulate_product(
            time + (frequency - 1 + skipped) * op.channels, (3 - skipped) * op.channels,
            op.kernel.data() + (3 * tap + skipped) * op.channels * outputs, outputs, out);
      }
    }
  }
}

void ConvolveRow(const op::CausalConvolution& op, RowSpan x, int width, int row, float* out) {
  const int count = static_cast<int>(op.taps.size()) / width;
  std::fill_n(out, width, 0.0F);
  for (int tap = std::max(count - 1 - row, 0); tap < count; ++tap) {
    const float* earlier = RowAt(x, row - (count - 1) + tap);
    const float* taps = op.taps.data() + tap * width;
    for (int i = 0; i < width; ++i) out[i] += taps[i] * earlier[i];
  }
}

void AttendToBand(const op::BandedAttention& op, const BandedRows& in, int width, int row,
                  float* out) {
  std::fill_n(out, width, 0.0F);
  for (int first = 0; first < width; first += op.head_dim) {
    float* head = out + first;
    float max_score = -std::numeric_limits<float>::infinity();
    float denominator = 0;
    for (int back = 0; back < std::min(op.band, row + 1); ++back) {
      const float raw = RelativeScore(in.q + first, RowAt(in.k, row - back) + first,
                                      RowAt(in.relative, back) + first, op.head_dim);
      const float score = op.cap * std::tanh(raw / op.cap);
      const float new_max = std::max(max_score, score);
      const float carry = std::exp(max_score - new_max);
      const float weight = std::exp(score - new_max);
      const float* value = RowAt(in.v, row - back) + first;
      for (int i = 0; i < op.head_dim; ++i) head[i] = head[i] * carry + weight * value[i];
      denominator = denominator * carry + weight;
      max_score = new_max;
    }
    for (int i = 0; i < op.head_dim; ++i) head[i] /= denominator;
  }
}

}  // namespace culet::cpu
