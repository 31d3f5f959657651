#include "text/grammar/token_mask.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/token_bits.h"

namespace culet {
namespace {

// Of bytes that are 0 or 1. The product gathers eight of them in its top byte.
uint32_t PackFlags(const std::array<uint8_t, kTokensInWord>& flags) {
  static_assert(std::endian::native == std::endian::little);
  const auto eights = std::bit_cast<std::array<uint64_t, kTokensInWord / 8>>(flags);
  uint32_t word = 0;
  for (size_t i = 0; i < eights.size(); ++i)
    word |= (eights[i] * 0x0102040810204080 >> 56) << 8 * i;
  return word;
}

// Sets `bits` to the tokens of the first two tiers that have at most that many characters.
void AllowByLength(const TokenIndex& index, uint8_t word_room, uint8_t prose_room,
                   size_t vocab_size, std::vector<uint32_t>& bits) {
  bits.assign(TokenWords(vocab_size), 0);
  if (word_room == 0 && prose_room == 0) return;
  const uint8_t* tiers = index.tiers().data();
  const uint8_t* characters = index.characters().data();
  const auto fits = [=](size_t id) {
    return ((tiers[id] == kWordTier) & (characters[id] <= word_room)) |
           ((tiers[id] == kProseTier) & (characters[id] <= prose_room));
  };
  const size_t known = std::min(vocab_size, index.tiers().size());
  size_t first = 0;
  for (; first + kTokensInWord <= known; first += kTokensInWord) {
    // A run of fixed length is what compilers vectorise unasked.
    std::array<uint8_t, kTokensInWord> flags;
    for (size_t i = 0; i < kTokensInWord; ++i) flags[i] = fits(first + i);
    bits[first / kTokensInWord] = PackFlags(flags);
  }
  for (; first < known; ++first) {
    if (fits(first) != 0) AddToken(bits, static_cast<TokenId>(first));
  }
}

}  // namespace

void TokenMask::Walk(const ValueMatcher& matcher, std::span<const TokenIndex::Node> trie) {
  for (size_t at = 0; at < trie.size();) {
    const TokenIndex::Node& node = trie[at];
    if (matcher.Take(states_[node.depth], node.byte, states_[node.depth + 1])) {
      if (node.token >= 0) allowed_.push_back(node.token);
      ++at;
    } else {
      at = node.after;
    }
  }
}

std::span<const uint32_t> TokenMask::Allowed(const ValueMatcher& matcher, const MatchState& state,
                                             const TokenIndex& index,
                                             std::span<const TokenId> others, int vocab_size) {
  states_.resize(index.longest_token() + 1);
  allowed_.assign(others.begin(), others.end());
  std::array<int, kTierCount> rooms = {};
  MatchState& start = states_.front() = state;
  for (int tier = 0; tier < kTierCount; ++tier) {
    start.forms.clear();
    for (const FormProgress& progress : state.forms) {
      if (const TextRoom room = matcher.RoomIn(progress, state.depth); tier < room.tiers) {
        rooms[tier] = std::clamp(room.characters, rooms[tier], TokenIndex::kMaxCharacters);
      } else {
        start.forms.push_back(progress);
      }
    }
    if (!start.forms.empty() && rooms[tier] < TokenIndex::kMaxCharacters) {
      Walk(matcher, index.trie(tier));
    }
  }

  AllowByLength(index, rooms[kWordTier], rooms[kProseTier], vocab_size, bits_);
  for (const TokenId id : allowed_) {
    if (id >= 0 && id < vocab_size) AddToken(bits_, id);
  }
  return bits_;
}

}  // namespace culet
