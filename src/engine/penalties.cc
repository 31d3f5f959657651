#include "engine/penalties.h"

#include <cmath>

#include "base/error.h"

namespace culet {

Penalties::Penalties(const SamplingOptions& options)
    : repetition_(options.repetition_penalty),
      frequency_(options.frequency_penalty),
      presence_(options.presence_penalty) {
  if (!(repetition_ > 0 && std::isfinite(repetition_))) {
    FailWrongCall("the repetition penalty must be above 0, but is {}", repetition_);
  }
  if (!std::isfinite(frequency_) || !std::isfinite(presence_)) {
    FailWrongCall("the frequency and presence penalties must be finite, but are {} and {}",
                  frequency_, presence_);
  }
  for (const auto& [id, bias] : options.logit_bias) {
    if (!std::isfinite(bias))
      FailWrongCall("the bias of token {} must be finite, not {}", id, bias);
    EntryFor(id).bias += bias;
  }
}

Penalties::Entry& Penalties::EntryFor(TokenId id) {
  const auto [place, is_new] = places_.try_emplace(id, entries_.size());
  if (is_new) entries_.push_back({id});
  return entries_[place->second];
}

void Penalties::AddPrompt(std::span<const TokenId> prompt) {
  if (repetition_ == 1) return;
  for (const TokenId token : prompt) EntryFor(token).seen = true;
}

void Penalties::AddOutput(TokenId token) {
  if (repetition_ == 1 && frequency_ == 0 && presence_ == 0) return;
  Entry& entry = EntryFor(token);
  entry.seen = true;
  ++entry.outputs;
}

void Penalties::Extract(std::span<float> logits, float softcap,
                        std::vector<Candidate>& changed) const {
  for (const auto& [id, bias, outputs, seen] : entries_) {
    if (id < 0 || id >= std::ssize(logits) || logits[id] == kBannedLogit) continue;
    float logit = Softcap(logits[id], softcap) + bias;
    if (seen) logit = logit > 0 ? logit / repetition_ : logit * repetition_;
    if (outputs > 0) logit -= frequency_ * static_cast<float>(outputs) + presence_;
    changed.push_back({id, logit});
    logits[id] = kBannedLogit;
  }
}

}  // namespace culet
