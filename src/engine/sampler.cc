#include "engine/sampler.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <utility>

#include "base/error.h"

namespace culet {
namespace {

// SplitMix64's finaliser.
uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// In [0, 1).
double Uniform(uint64_t seed, int position) {
  const uint64_t bits = Scramble(Scramble(seed) + 0x9E3779B97F4A7C15 * (position + uint64_t{1}));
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
      suppressed_(std::move(suppressed)) {
  if (!(temperature_ >= 0 && std::isfinite(temperature_))) {
    FailWrongCall("temperature must be 0 or more, but is {}", temperature_);
  }
  if (top_k_ < 0) FailWrongCall("top-k must be 0 (no limit) or more, but is {}", top_k_);
  if (!(top_p_ >= 0 && top_p_ <= 1)) FailWrongCall("top-p must be 0 to 1, but is {}", top_p_);
  if (!(min_p_ >= 0 && min_p_ <= 1)) FailWrongCall("min-p must be 0 to 1, but is {}", min_p_);
  if (temperature_ == 0) top_k_ = 1;
}

double Sampler::Weigh() {
  const double highest = Softcap(candidates_.front().logit, softcap_);
  weights_.clear();
  for (const Candidate& candidate : candidates_) {
    weights_.push_back(std::exp((Softcap(candidate.logit, softcap_) - highest) / temperature_));
  }
  const double wanted = top_p_ * std::accumulate(weights_.begin(), weights_.end(), 0.0);
  double total = weights_.front();
  size_t kept = 1;
  for (; kept < weights_.size() && total < wanted && weights_[kept] >= min_p_; ++kept) {
    total += weights_[kept];
  }
  weights_.resize(kept);
  return total;
}

TokenId Sampler::Choose(std::span<float> logits, int position) {
  for (const TokenId id : suppressed_) {
    if (id >= 0 && id < std::ssize(logits)) logits[id] = -std::numeric_limits<float>::infinity();
  }
  FindBest(logits, top_k_ == 0 ? static_cast<int>(logits.size()) : top_k_, candidates_);
  if (candidates_.empty()) Fail("the checkpoint suppresses all {} of its tokens", logits.size());
  if (candidates_.size() == 1) return candidates_.front().id;

  double left = Uniform(seed_, position) * Weigh();
  size_t chosen = 0;
  while (chosen + 1 < weights_.size() && left >= weights_[chosen]) left -= weights_[chosen++];
  return candidates_[chosen].id;
}

}  // namespace culet
