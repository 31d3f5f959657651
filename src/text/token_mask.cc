#include "text/token_mask.h"

#include <algorithm>
#include <array>
#include <limits>

namespace culet {
namespace {

constexpr float kMasked = -std::numeric_limits<float>::infinity();

// Masks all but the tokens of the first two tiers that have at most that many characters.
void MaskByLength(const TokenIndex& index, uint8_t word_room, uint8_t prose_room,
                  std::span<float> logits) {
  constexpr size_t kRun = 64;  // A run of fixed length is what compilers vectorise unasked.
  const uint8_t* tiers = index.tiers().data();
  const uint8_t* characters = index.characters().data();
  const auto fits = [=](size_t id) {
    return ((tiers[id] == kWordTier) & (characters[id] <= word_room)) |
           ((tiers[id] == kProseTier) & (characters[id] <= prose_room));
  };
  const size_t known = std::min(logits.size(), index.tiers().size());
  size_t first = 0;
  for (; first + kRun <= known; first += kRun) {
    std::array<uint8_t, kRun> keep;
    for (size_t i = 0; i < kRun; ++i) keep[i] = fits(first + i);
    float* run = &logits[first];
    for (size_t i = 0; i < kRun; ++i) run[i] = keep[i] != 0 ? run[i] : kMasked;
  }
  for (; first < logits.size(); ++first) {
    if (first >= known || fits(first) == 0) logits[first] = kMasked;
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

void TokenMask::Apply(const ValueMatcher& matcher, const MatchState& state, const TokenIndex& index,
                      std::span<const TokenId> others, std::span<float> logits) {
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

  std::erase_if(allowed_, [&](TokenId id) { return id < 0 || id >= std::ssize(logits); });
  kept_.clear();
  for (const TokenId id : allowed_) kept_.push_back(logits[id]);
  MaskByLength(index, rooms[kWordTier], rooms[kProseTier], logits);
  for (size_t i = 0; i < allowed_.size(); ++i) logits[allowed_[i]] = kept_[i];
}

}  // namespace culet
