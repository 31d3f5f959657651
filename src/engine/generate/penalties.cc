#include "engine/generate/penalties.h"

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
    const size_t place = EntryFor(id).place;
    changes_[place].bias += bias;
  }
}

Penalties::Entry& Penalties::EntryFor(TokenId id) {
  const auto [entry, is_new] = entries_.try_emplace(id, Entry{changes_.size()});
  if (is_new) changes_.push_back({id});
  return entry->second;
}

void Penalties::AddPrompt(std::span<const TokenId> prompt) {
  if (repetition_ == 1) return;
  for (const TokenId token : prompt) {
    const size_t place = EntryFor(token).place;
    changes_[place].repetition = repetition_;
  }
}

void Penalties::AddOutput(TokenId token) {
  if (!tracks_output()) return;
  Entry& entry = EntryFor(token);
  LogitChange& change = changes_[entry.place];
  change.repetition = repetition_;
  change.penalty = frequency_ * static_cast<float>(++entry.outputs) + presence_;
}

}  // namespace culet
