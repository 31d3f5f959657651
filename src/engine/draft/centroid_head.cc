#include "engine/draft/centroid_head.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"
#include "base/thread_pool.h"

namespace culet {
namespace {

// A run of fixed length is what compilers vectorise unasked. Rows are padded to it.
constexpr size_t kDotRun = 64;
constexpr int kWeightLevels = 127;
constexpr int kTaskRows = 4096;

// Rounds each value times a scale that takes the largest to `levels`, and returns its inverse.
// `values` is whole runs. What is not finite gives a scale that is not.
template <typename Code>
float Quantise(std::span<const float> values, int levels, Code* __restrict codes) {
  int32_t largest_bits = 0;  // Magnitudes are ordered as their bits are.
  for (size_t first = 0; first < values.size(); first += kDotRun) {
    for (size_t i = 0; i < kDotRun; ++i) {
      largest_bits = std::max(largest_bits, std::bit_cast<int32_t>(values[first + i]) & 0x7FFFFFFF);
    }
  }
  const float scale = std::bit_cast<float>(largest_bits) / static_cast<float>(levels);
  const float factor = scale > 0 ? 1 / scale : 0;
  constexpr float kRounder = 0x1.8p23F;  // Added to a small number, leaves it in the low bits.
  for (size_t first = 0; first < values.size(); first += kDotRun) {
    for (size_t i = 0; i < kDotRun; ++i) {
      codes[first + i] =
          static_cast<Code>(std::bit_cast<int32_t>(values[first + i] * factor + kRounder));
    }
  }
  return scale;
}

float Dot(const int8_t* weights, std::span<const int16_t> codes) {
  float total = 0;
  for (size_t first = 0; first < codes.size(); first += kDotRun) {
    int32_t sum = 0;
    for (size_t i = 0; i < kDotRun; ++i) sum += int16_t{weights[first + i]} * codes[first + i];
    total += static_cast<float>(sum);
  }
  return total;
}

}  // namespace

CentroidHead::CentroidHead(const DrafterCheckpoint& drafter, Precision precision)
    : drafter_(drafter),
      exact_(precision == Precision::kExact),
      padded_hidden_(RoundUp(static_cast<size_t>(drafter.geometry.hidden), kDotRun)),
      hidden_codes_(padded_hidden_.size()),
      row_bytes_(padded_hidden_.size() * (exact_ ? sizeof(float) : 1)) {}

size_t CentroidHead::WeightBytes() const {
  return drafter_.cluster_tokens.size() * (row_bytes_ + sizeof(float));
}

void CentroidHead::Load(int threads) {
  const std::vector<TokenId>& tokens = drafter_.cluster_tokens;
  const auto count = static_cast<int>(tokens.size());
  std::vector<size_t> places(count);
  for (int place = 0; place < count; ++place) places[tokens[place]] = place;
  rows_ = Region(count * row_bytes_);
  scales_.resize(count);

  const Tensor& table = drafter_.head();
  std::vector<std::vector<float>> buffers(threads, std::vector<float>(padded_hidden_.size()));
  ThreadPool(threads).Run(DivideUp(count, kTaskRows), [&](int task, int thread) {
    const int first = task * kTaskRows;
    const int end = std::min(first + kTaskRows, count);
    for (int token = first; token < end; ++token) {
      std::byte* row = rows_.data() + places[token] * row_bytes_;
      float* floats = exact_ ? reinterpret_cast<float*>(row) : buffers[thread].data();
      DecodeRow(table, token, 0, {floats, static_cast<size_t>(table.cols)});
      if (exact_) continue;
      scales_[places[token]] =
          Quantise(buffers[thread], kWeightLevels, reinterpret_cast<int8_t*>(row));
    }
    table.Rows(first, end - first).DropPages();
  });
  table.DropPages();
}

std::span<const Candidate> CentroidHead::Score(std::span<const float> cluster_scores,
                                               std::span<const float> hidden) {
  FindBest(cluster_scores, drafter_.geometry.active_clusters, clusters_);
  std::ranges::copy(hidden, padded_hidden_.begin());
  const float hidden_scale =
      Quantise(padded_hidden_, std::numeric_limits<int16_t>::max(), hidden_codes_.data());
  const size_t size = drafter_.cluster_tokens.size() / drafter_.geometry.clusters;
  logits_.clear();
  for (const Candidate& cluster : clusters_) {
    for (size_t place = cluster.id * size; place < (cluster.id + 1) * size; ++place) {
      const std::byte* row = rows_.data() + place * row_bytes_;
      const float logit = exact_ ? std::inner_product(hidden.begin(), hidden.end(),
                                                      reinterpret_cast<const float*>(row), 0.0F)
                                 : Dot(reinterpret_cast<const int8_t*>(row), hidden_codes_) *
                                       scales_[place] * hidden_scale;
      logits_.push_back({drafter_.cluster_tokens[place], logit});
    }
  }
  return logits_;
}

}  // namespace culet
