// A drafter's head that multiplies only the rows of its best clusters: 4,096 of 262,144 on E2B.
// That is too little work for threads or a device, so it is done here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/logits.h"
#include "backend/precision.h"
#include "base/memory.h"
#include "checkpoint/drafter/drafter.h"

namespace culet {

class CentroidHead {
 public:
  // `drafter` must outlive it.
  CentroidHead(const DrafterCheckpoint& drafter, Precision precision);

  size_t WeightBytes() const;
  // Copies the rows into the order of their clusters, as int8 unless the precision is exact.
  void Load(int threads);

  // The logits of the tokens in the clusters that score highest, until the next call. None if the
  // scores are not numbers.
  std::span<const Candidate> Score(std::span<const float> cluster_scores,
                                   std::span<const float> hidden);

 private:
  const DrafterCheckpoint& drafter_;
  bool exact_;
  std::vector<float> padded_hidden_;
  std::vector<int16_t> hidden_codes_;
  size_t row_bytes_;
  Region rows_;
  std::vector<float> scales_;  // Of int8 rows.
  std::vector<Candidate> clusters_;
  std::vector<Candidate> logits_;
};

}  // namespace culet
