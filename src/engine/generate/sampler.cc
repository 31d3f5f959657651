#include "engine/generate/sampler.h"

#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/split_mix.h"

namespace culet {
namespace {

// Without top-k, this many are asked for at first. Nearly every draw falls among them.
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

LogitQuestion Sampler::Question(std::span<const uint32_t> allowed,
                                std::span<const TokenId> banned) {
  banned_ = suppressed_;
  banned_.insert(banned_.end(), banned.begin(), banned.end());
  return {.softcap = softcap_,
          .allowed = allowed,
          .banned = banned_,
          .changes = penalties_.changes(),
          .best = top_k_ > 0 ? top_k_ : kFirstBatch,
          .temperature = top_k_ > 0 ? 0 : temperature_};
}

std::optional<RankedToken> Sampler::Draw(const LogitAnswer& answer, double uniform) {
  const double rest = top_k_ > 0 ? 0 : answer.rest;
  weights_.clear();
  for (const RankedToken& token : answer.best) {
    weights_.push_back(std::exp((double{token.logit} - answer.best.front().logit) / temperature_));
  }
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
  return answer.best[chosen];
}

RankedToken Sampler::Choose(LogitQuestion question, const LogitAnswer& answer, const LogitRow& row,
                            int position) {
  if (answer.best.empty()) {
    Fail("no token may follow position {}: all are suppressed or against the grammar", position);
  }
  if (top_k_ == 1) return answer.best.front();

  const double uniform = Uniform(seed_, position);
  std::optional<RankedToken> token = Draw(answer, uniform);
  question.scores = false;
  while (!token) {
    question.best = 16 * question.best + kFirstBatch;
    token = Draw(row.Ask(question), uniform);
  }
  return *token;
}

}  // namespace culet
