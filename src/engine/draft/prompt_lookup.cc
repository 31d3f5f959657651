#include "engine/draft/prompt_lookup.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/split_mix.h"

namespace culet {
namespace {

int MatchLength(std::span<const TokenId> tokens, int next) {
  const int most = std::min(next, PromptLookup::kLongestMatch);
  int length = 0;
  while (length < most && tokens[next - 1 - length] == tokens[tokens.size() - 1 - length]) ++length;
  return length;
}

}  // namespace

int& PromptLookup::Slot(std::span<const TokenId> tokens, size_t table, int end) {
  const int order = kOrders[table];
  const std::span<const TokenId> run = tokens.subspan(end - order, order);
  uint64_t hash = 0;
  for (const TokenId token : run) hash = (hash + static_cast<uint64_t>(token)) * kSplitMixStep;
  std::vector<int>& slots = tables_[table];
  for (size_t at = SplitMix(hash);; ++at) {
    int& slot = slots[at & (slots.size() - 1)];
    if (slot == 0 || std::ranges::equal(run, tokens.subspan(slot - order, order))) return slot;
  }
}

// The run that ends the sequence is left out: nothing follows it yet.
void PromptLookup::Index(std::span<const TokenId> tokens) {
  if (2 * tokens.size() > tables_[0].size()) {
    for (std::vector<int>& slots : tables_) slots.assign(std::bit_ceil(3 * tokens.size()), 0);
    indexed_ = 0;
  }
  for (; indexed_ < std::ssize(tokens); ++indexed_) {
    for (size_t table = 0; table < kOrders.size() && kOrders[table] <= indexed_; ++table) {
      Slot(tokens, table, indexed_) = indexed_;
    }
  }
}

PromptLookup::Match PromptLookup::Find(std::span<const TokenId> tokens) {
  Index(tokens);
  const auto end = static_cast<int>(tokens.size());
  Match best;
  const auto consider = [&](int next) {
    const int length = MatchLength(tokens, next);
    if (length >= kOrders.front() && length > best.length) best = {next, length};
  };
  // First, so that a passage is copied to its end even if a later one has a part of it.
  if (followed_ > 0) consider(end - followed_);
  for (size_t table = 0; table < kOrders.size() && kOrders[table] <= end; ++table) {
    consider(Slot(tokens, table, end));
  }
  followed_ = best.length > 0 ? end - best.next : 0;
  return best;
}

TokenId PromptLookup::Predict(std::span<const TokenId> tokens, const Match& match, int ahead) {
  return tokens[match.next + ahead % (std::ssize(tokens) - match.next)];
}

}  // namespace culet
