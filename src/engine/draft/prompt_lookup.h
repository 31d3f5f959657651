// Finds where the end of a sequence has occurred in it before.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/token.h"

namespace culet {

class PromptLookup {
 public:
  static constexpr int kLongestMatch = 16;  // No more is counted.

  // The `length` tokens before `next` are the sequence's last. 0: no two of them are anywhere.
  struct Match {
    int next = 0;
    int length = 0;
  };

  // `tokens` extends those of the previous call. The cost is that of the new ones.
  Match Find(std::span<const TokenId> tokens);

  // The token that a match predicts at `ahead` places past the sequence's end, from 0. A match
  // that reaches the end goes round again.
  static TokenId Predict(std::span<const TokenId> tokens, const Match& match, int ahead);

 private:
  static constexpr std::array<int, 3> kOrders = {2, 4, 8};

  // The slot of the `order` tokens before `end`. It holds where they last ended, or 0.
  int& Slot(std::span<const TokenId> tokens, size_t table, int end);
  void Index(std::span<const TokenId> tokens);

  std::array<std::vector<int>, kOrders.size()> tables_;  // Open addressing, at most half full.
  int indexed_ = 0;                                      // Runs that end before it are in them.
  int followed_ = 0;  // The distance from the latest match to the end of the sequence.
};

}  // namespace culet
