#include "engine/draft/prompt_lookup.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <vector>

namespace culet {
namespace {

using ::testing::ElementsAre;

std::vector<TokenId> Predictions(const std::vector<TokenId>& tokens, int count) {
  const PromptLookup::Match match = PromptLookup().Find(tokens);
  std::vector<TokenId> drafts;
  for (int i = 0; i < count && match.length > 0; ++i) {
    drafts.push_back(PromptLookup::Predict(tokens, match, i));
  }
  return drafts;
}

TEST(PromptLookup, PredictsWhatFollowedTheLongestMatch) {
  EXPECT_THAT(Predictions({1, 2, 3, 4, 50, 51, 9, 3, 4, 60, 1, 2, 3, 4}, 2), ElementsAre(50, 51));
}

TEST(PromptLookup, OneTokenIsNoMatch) {
  EXPECT_THAT(Predictions({7}, 2), ElementsAre());
  EXPECT_THAT(Predictions({7, 8, 9, 7}, 2), ElementsAre());
}

TEST(PromptLookup, ACycleGoesRoundAgain) {
  EXPECT_THAT(Predictions({1, 2, 3, 1, 2}, 7), ElementsAre(3, 1, 2, 3, 1, 2, 3));
}

TEST(PromptLookup, AgreesWithASearchOfEveryPlaceAsTheSequenceGrows) {
  std::mt19937 random(3);
  PromptLookup lookup;
  std::vector<TokenId> tokens;
  while (tokens.size() < 1500) {
    for (unsigned i = random() % 4; i < 4; ++i)
      tokens.push_back(static_cast<TokenId>(random() % 3));
    const auto length_at = [&](int next) {
      const auto from = tokens.rend() - next;
      return static_cast<int>(std::mismatch(from, tokens.rend(), tokens.rbegin()).first - from);
    };
    int longest = 0;
    for (int next = 1; next < std::ssize(tokens); ++next) {
      longest = std::max(longest, length_at(next));
    }
    const PromptLookup::Match match = lookup.Find(tokens);
    ASSERT_LT(match.next, std::ssize(tokens));
    ASSERT_EQ(match.length, std::min(length_at(match.next), PromptLookup::kLongestMatch));
    for (const int order : {2, 4, 8}) ASSERT_EQ(match.length >= order, longest >= order);
  }
}

}  // namespace
}  // namespace culet
