#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace culet {

struct TokenLogprob {
  TokenId id = 0;
  double logprob = 0;
};

// log(sum(exp(logits))), summed in float64.
double LogSumExp(std::span<const float> logits);

// The `count` likeliest tokens, best first; the lower id first on a tie.
std::vector<TokenLogprob> TopLogprobs(std::span<const float> logits, int count);

}  // namespace culet
