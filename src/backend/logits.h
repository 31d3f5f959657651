// Passes over one row of logits.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "backend/logit_question.h"

namespace culet {

inline constexpr float kBannedLogit = -std::numeric_limits<float>::infinity();

// The higher logit, or on a tie the lower id.
inline bool IsBetter(const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
}

bool AllFinite(std::span<const float> logits);

// cap * tanh(logit / cap); a cap of 0 changes nothing.
float Softcap(float logit, float cap);
void Softcap(std::span<const float> logits, float cap, std::vector<float>& capped);

// The sum of exp(logit - highest) in float64, where no logit is above `highest`.
double SumOfExp(std::span<const float> logits, float highest);

// Puts the `count` highest logits in `best`, the highest first and the lower id first on a tie.
// Those at minus infinity are never among them. Here and below, `among` is as
// LogitQuestion::allowed.
void FindBest(std::span<const float> logits, int count, std::vector<Candidate>& best,
              std::span<const uint32_t> among = {});

// The sum of exp((Softcap(logit) - highest) / temperature), where no capped logit is above
// `highest`. It trades the last bits of each term for speed.
double TotalWeight(std::span<const float> logits, float cap, float highest, float temperature,
                   std::span<const uint32_t> among = {});

}  // namespace culet
