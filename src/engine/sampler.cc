#include "engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/split_mix.h"

namespace culet {
namespace {

// Without top-k, this many are sorted at first. Nearly every draw falls among them.
constexpr int kFirstBatch = 256;

// In [0, 1).
double Uniform(uint64_t seed, int position) {
  const uint64_t bits = SplitMix(SplitMix(seed) + kSplitMixStep * (position + uint64_t{1}));
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

uint64_t RandomSeed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

Sampler::Sampler(const SamplingOptions& options, const GenerationDefaults& defaults, float softcap,
                 std::vector<TokenId> suppressed)
    : temperature_(options.temperature.value_or(defaults.temperature)),
      top_k_(options.top_k.value_or(defaults.top_k)),
      top_p_(options.top_p.value_or(defaults.top_p)),
      min_p_(options.min_p),
      seed_(options.seed ? *options.seed : RandomSeed()),
      softcap_(softcap),
      suppressed_(std::move(suppressed)),
      penalties_(options) {
  if (!(temperature_ >= 0 && std::isfinite(temperature_))) {
    FailWrongCall("temperature must be 0 or more, but is {}", temperature_);
  }
  if (top_k_ < 0) FailWrongCall("top-k must be 0 (no limit) or more, but is {}", top_k_);
  if (!(top_p_ >= 0 && top_p_ <= 1)) FailWrongCall("top-p must be 0 to 1, but is {}", top_p_);
  if (!(min_p_ >= 0 && min_p_ <= 1)) FailWrongCall("min-p must be 0 to 1, but is {}", min_p_);
  if (temperature_ == 0) top_k_ = 1;
}

void Sampler::TakeBest(std::span<float> logits, int count) {
  FindBest(logits, count, best_);
  for (Candidate& candidate : best_) {
    logits[candidate.id] = kBannedLogit;
    candidate.logit = Softcap(candidate.logit, softcap_);
  }
  // No token that is left in `logits` can be above this.
  const float bar = std::ssize(best_) == count ? best_.back().logit : kBannedLogit;
  const auto high = std::partition(changed_.begin(), changed_.end(),
                                   [bar](const Candidate& token) { return token.logit < bar; });
  std::sort(high, changed_.end(), IsBetter);
  // The cap can make distinct logits equal, and they keep their order.
  std::merge(best_.begin(), best_.end(), high, changed_.end(), std::back_inserter(candidates_),
             [](const Candidate& a, const Candidate& b) { return a.logit > b.logit; });
  changed_.erase(high, changed_.end());
}

double Sampler::WeightOf(const Candidate& candidate) const {
  return std::exp((double{candidate.logit} - candidates_.front().logit) / temperature_);
}

std::optional<TokenId> Sampler::Draw(double uniform, double rest) {
  weights_.clear();
  for (const Candidate& candidate : candidates_) weights_.push_back(WeightOf(candidate));
  const double whole = std::accumulate(weights_.begin(), weights_.end(), rest);
  double total = weights_.front();
  size_t kept = 1;
  for (; kept < weights_.size() && total < top_p_ * whole && weights_[kept] >= min_p_; ++kept) {
    total += weights_[kept];
  }
  const bool goes_on = rest > 0 && kept == weights_.size() && total < top_p_ * whole;
  if (goes_on && (top_p_ < 1 || min_p_ > 0)) return std::nullopt;

  double left = uniform * (goes_on ? whole : total);
  if (goes_on && left >= total) return std::nullopt;
  size_t chosen = 0;
  while (chosen + 1 < kept && left >= weights_[chosen]) left -= weights_[chosen++];
  return candidates_[chosen].id;
}

TokenId Sampler::Choose(std::span<float> logits, int position) {
  for (const TokenId id : suppressed_) {
    if (id >= 0 && id < std::ssize(logits)) logits[id] = kBannedLogit;
  }
  candidates_.clear();
  changed_.clear();
  penalties_.Extract(logits, softcap_, changed_);
  TakeBest(logits, top_k_ > 0 ? top_k_ : kFirstBatch);
  if (candidates_.empty()) {
    Fail("no token may follow position {}: all are suppressed or against the grammar", position);
  }
  if (top_k_ == 1) return candidates_.front().id;

  const double uniform = Uniform(seed_, position);
  if (top_k_ > 0) {
    candidates_.resize(std::min<size_t>(candidates_.size(), top_k_));
    return *Draw(uniform, 0);
  }
  for (int count = kFirstBatch;; TakeBest(logits, count *= 16)) {
    double rest = TotalWeight(logits, softcap_, candidates_.front().logit, temperature_);
    for (const Candidate& token : changed_) rest += WeightOf(token);
    if (const std::optional<TokenId> token = Draw(uniform, rest)) return *token;
  }
}

}  // namespace culet
