// A vocabulary, arranged so that a grammar can judge all of it at once.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace culet {

class Tokenizer;

// Inside a string nearly every token is allowed. Tiers spare a grammar from trying each of those.
enum TokenTier : uint8_t {
  kWordTier,   // Whole characters, all of which a bare key may hold.
  kProseTier,  // Whole characters that a JSON string holds without an escape.
  kOtherTier,
  kTierCount,  // As a token's tier: it is no text.
};

class TokenIndex {
 public:
  // A longer token belongs to kOtherTier.
  static constexpr int kMaxCharacters = 127;

  // A trie's nodes are in depth-first order. Tokens with equal bytes are siblings.
  struct Node {
    uint8_t byte = 0;
    uint16_t depth = 0;  // The number of bytes before this one.
    uint32_t after = 0;  // The first node that is no descendant.
    TokenId token = -1;  // The one that ends here, if any.
  };

  explicit TokenIndex(const Tokenizer& tokenizer);

  std::span<const Node> trie(int tier) const { return tries_[tier]; }
  // Both by token id.
  std::span<const uint8_t> tiers() const { return tiers_; }
  std::span<const uint8_t> characters() const { return characters_; }
  int longest_token() const { return longest_token_; }  // In bytes.

 private:
  std::array<std::vector<Node>, kTierCount> tries_;
  std::vector<uint8_t> tiers_;
  std::vector<uint8_t> characters_;
  int longest_token_ = 0;
};

}  // namespace culet
