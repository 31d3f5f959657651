// Passes over one row of logits.
#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace culet {

struct Candidate {
  TokenId id = 0;
  float logit = 0;
};

bool AllFinite(std::span<const float> logits);

// cap * tanh(logit / cap); a cap of 0 changes nothing.
float Softcap(float logit, float cap);
void Softcap(std::span<const float> logits, float cap, std::vector<float>& capped);

// Puts the `count` highest logits in `best`, the highest first and the lower id first on a tie.
// Those at minus infinity are never among them.
void FindBest(std::span<const float> logits, int count, std::vector<Candidate>& best);

}  // namespace culet
