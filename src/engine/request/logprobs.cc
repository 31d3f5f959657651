#include "engine/request/logprobs.h"

#include <cmath>

#include "backend/logits.h"

namespace culet {

double LogSumExp(std::span<const float> logits) {
  std::vector<Candidate> best;
  FindBest(logits, 1, best);
  const float highest = best.empty() ? kBannedLogit : best.front().logit;
  return highest + std::log(SumOfExp(logits, highest));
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
