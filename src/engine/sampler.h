#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "engine/logits.h"
#include "engine/request.h"

namespace culet {

// Chooses tokens: suppression, top-k, softcap, temperature, top-p, min-p, then a draw. A draw
// depends only on the seed and the position, not on what was drawn before or by whom.
class Sampler {
 public:
  // Throws for an option out of range.
  Sampler(const SamplingOptions& options, const GenerationDefaults& defaults, float softcap,
          std::vector<TokenId> suppressed);

  // `logits` are finite and not yet capped. Those of suppressed tokens are overwritten.
  TokenId Choose(std::span<float> logits, int position);

 private:
  // Turns the candidates into weights, and returns the total of those that top-p and min-p keep.
  double Weigh();

  float temperature_;
  int top_k_;
  float top_p_;
  float min_p_;
  uint64_t seed_;
  float softcap_;
  std::vector<TokenId> suppressed_;
  std::vector<Candidate> candidates_;
  std::vector<double> weights_;
};

}  // namespace culet
