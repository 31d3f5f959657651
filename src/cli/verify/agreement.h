// How closely our output follows a reference's.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/verify/gates.h"
#include "engine/request/logprobs.h"

namespace culet {

class Agreement {
 public:
  // Adds the next position: our logits, and the reference's likeliest tokens, best first.
  void Add(std::span<const float> logits, std::span<const TokenLogprob> reference);

  double Top1() const;
  std::vector<double> Top1ByQuarter() const;  // Empty with fewer than four positions.
  // In log-probability, over the reference's tokens.
  double largest_difference() const { return largest_difference_; }

  // One sentence for each gate that is missed.
  std::vector<std::string> Failures(const Gates& gates) const;

 private:
  double Top1Between(size_t first, size_t end) const;

  std::vector<bool> agrees_;  // By position.
  double largest_difference_ = 0;
  size_t largest_position_ = 0;
};

}  // namespace culet
