// Which tokens may come next in a value.
#pragma once

#include <span>
#include <vector>

#include "base/token.h"
#include "text/token_index.h"
#include "text/value_matcher.h"

namespace culet {

// Holds only buffers.
class TokenMask {
 public:
  // Sets to minus infinity the logit of every token that is neither text that may follow `state`
  // nor among `others`.
  void Apply(const ValueMatcher& matcher, const MatchState& state, const TokenIndex& index,
             std::span<const TokenId> others, std::span<float> logits);

 private:
  // Adds to `allowed_` the tokens of `trie` that may follow the first of `states_`.
  void Walk(const ValueMatcher& matcher, std::span<const TokenIndex::Node> trie);

  std::vector<MatchState> states_;  // By the number of a token's bytes taken.
  std::vector<TokenId> allowed_;
  std::vector<float> kept_;
};

}  // namespace culet
