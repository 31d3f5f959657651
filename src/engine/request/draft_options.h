// How an engine speculates. Whatever is chosen here, its output is the same.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/token.h"

namespace culet {

struct DrafterCheckpoint;

struct DraftOptions {
  // With neither a drafter nor `lookup`, nothing is drafted.
  std::shared_ptr<const DrafterCheckpoint> drafter;
  bool lookup = false;  // Without a drafter, draft what followed the same tokens before.
  int width = 8;        // Most drafts in a step, of a request that does not say.
  // Off, as with CULET_DRAFT_ADAPT=0, every step drafts all that it may, whatever that costs.
  bool adaptive = true;
  // Replaces each of the drafter's guesses, so that a benchmark can choose how many are right.
  std::function<TokenId(int position, TokenId guess)> script;

  bool enabled() const { return drafter != nullptr || lookup; }
};

struct DraftCounters {
  int64_t drafted = 0;  // Tokens that the model checked.
  int64_t accepted = 0;
  int64_t drafter_passes = 0;  // Each guesses one token for every request that wants one more.
  double drafter_seconds = 0;
};

}  // namespace culet
