#include "engine/logprobs.h"

#include <algorithm>
#include <cmath>

#include "engine/logits.h"

namespace culet {

double LogSumExp(std::span<const float> logits) {
  const float highest = *std::ranges::max_element(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(static_cast<double>(logit) - highest);
  return highest + std::log(sum);
}

std::vector<TokenLogprob> TopLogprobs(std::span<const float> logits, int count) {
  std::vector<Candidate> best;
  FindBest(logits, count, best);
  const double total = LogSumExp(logits);
  std::vector<TokenLogprob> top;
  top.reserve(best.size());
  for (const Candidate& candidate : best) top.push_back({candidate.id, candidate.logit - total});
  return top;
}

}  // namespace culet
