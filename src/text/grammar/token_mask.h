// Which tokens may come next in a value.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"
#include "text/grammar/value_matcher.h"
#include "text/tokenizer/token_index.h"

namespace culet {

// Holds only buffers.
class TokenMask {
 public:
  // A bit, as in base/token_bits.h, for each token below `vocab_size` that is text that may follow
  // `state`, or is among `others`. The result lasts until the next call.
  std::span<const uint32_t> Allowed(const ValueMatcher& matcher, const MatchState& state,
                                    const TokenIndex& index, std::span<const TokenId> others,
                                    int vocab_size);

 private:
  // Adds to `allowed_` the tokens of `trie` that may follow the first of `states_`.
  void Walk(const ValueMatcher& matcher, std::span<const TokenIndex::Node> trie);

  std::vector<MatchState> states_;  // By the number of a token's bytes taken.
  std::vector<TokenId> allowed_;
  std::vector<uint32_t> bits_;
};

}  // namespace culet
