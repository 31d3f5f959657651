#include "cache/sequence_cache.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "base/error.h"

namespace culet {
namespace {

constexpr int kWindow = 200;

std::vector<TokenId> Counting(int length) {
  std::vector<TokenId> tokens(length);
  std::iota(tokens.begin(), tokens.end(), 0);
  return tokens;
}

PagePool RoomyPool() { return {{1, 1}, 100000, nullptr}; }

void Compute(SequenceCache& cache, std::span<const TokenId> tokens, int chunk) {
  while (cache.length() < std::ssize(tokens)) {
    const int count = std::min<int>(chunk, tokens.size() - cache.length());
    cache.Prepare(count);
    cache.Commit(tokens.subspan(cache.length(), count));
  }
}

TEST(PagePool, RefusesToPassItsBudget) {
  PagePool pool({.sliding = 10, .global = 30}, 45, nullptr);
  pool.Take(KvKind::kGlobal);
  pool.Take(KvKind::kSliding);
  EXPECT_THROW(pool.Take(KvKind::kSliding), Error);
  EXPECT_EQ(pool.used_bytes(), 40);
}

TEST(PagePool, GivesUpOneKindsFreePagesOnlyWhenTheOtherNeedsTheMemory) {
  int discards = 0;
  PagePool pool({.sliding = 10, .global = 30}, 60, [&](KvKind kind, PageId) {
    EXPECT_EQ(kind, KvKind::kSliding);
    ++discards;
  });
  for (int i = 0; i < 3; ++i) pool.Take(KvKind::kSliding);
  for (int i = 0; i < 3; ++i) pool.Free(KvKind::kSliding, i);
  pool.Take(KvKind::kGlobal);
  EXPECT_EQ(discards, 0);
  pool.Take(KvKind::kGlobal);
  EXPECT_EQ(discards, 3);
  EXPECT_EQ(pool.resident_bytes(), 60);
}

TEST(SequenceCache, OnlyGlobalPagesGrowWithTheLength) {
  PagePool pool = RoomyPool();
  SequenceCache cache(pool, kWindow);
  Compute(cache, Counting(64 * 100), 64);
  EXPECT_EQ(cache.held_pages().global, 100);
  EXPECT_EQ(cache.held_pages().sliding, 4);
}

TEST(SequenceCache, ReturnsEveryPageWhenDestroyed) {
  PagePool pool = RoomyPool();
  {
    SequenceCache cache(pool, kWindow);
    cache.SetRestorePoints({300});
    Compute(cache, Counting(1000), 77);
  }
  EXPECT_EQ(pool.used_bytes(), 0);
}

TEST(SequenceCache, ResumesNearARestorePointLongAfterItsWindowPassed) {
  for (int back = 0; back <= kRestoreSlack; ++back) {
    PagePool pool = RoomyPool();
    SequenceCache cache(pool, kWindow);
    cache.SetRestorePoints({720});
    Compute(cache, Counting(2000), 100);
    EXPECT_EQ(cache.ResumeAt(Counting(720 - back)), 720 - back);
  }
}

TEST(SequenceCache, FallsBackToTheLastSurvivingWindow) {
  PagePool pool = RoomyPool();
  SequenceCache cache(pool, kWindow);
  cache.SetRestorePoints({720});
  Compute(cache, Counting(2000), 100);
  EXPECT_EQ(cache.ResumeAt(Counting(1500)), 768);
  EXPECT_EQ(cache.ResumeAt(Counting(300)), 0);
}

// A page's slots hold the token that wrote them, as a back end's would hold its key.
TEST(SequenceCache, NoQueryEverLosesAKeyAndThePeakHolds) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const int window = 1 + static_cast<int>(random() % 300);
    const int chunk = 1 + static_cast<int>(random() % 400);
    PagePool pool = RoomyPool();
    SequenceCache cache(pool, window);
    PerKind<std::map<std::pair<PageId, int>, TokenId>> slots;
    const auto slot = [&](KvKind kind, int position) -> TokenId& {
      return slots[kind][{cache.table(kind)[position / 64], position % 64}];
    };
    std::vector<TokenId> tokens;
    for (int turn = 0; turn < 6; ++turn) {
      tokens.resize(random() % (tokens.size() + 1));
      for (size_t n = 1 + random() % 600; n > 0; --n) tokens.push_back(random() >> 1);
      const int resumed = cache.ResumeAt(tokens);
      cache.SetRestorePoints({resumed, static_cast<int>(random() % tokens.size())});
      const PerKind<int> peak = PeakPages(static_cast<int>(tokens.size()), window, chunk, 2);
      while (cache.length() < std::ssize(tokens)) {
        const int first = cache.length();
        const int end = std::min<int>(first + 1 + random() % chunk, tokens.size());
        cache.Prepare(end - first);
        for (const KvKind kind : kKvKinds) {
          ASSERT_LE(cache.held_pages()[kind], peak[kind]);
          for (int i = first; i < end; ++i) slot(kind, i) = tokens[i];
          const int oldest = kind == KvKind::kSliding ? std::max(first - window + 1, 0) : 0;
          for (int i = oldest; i < end; ++i) {
            ASSERT_NE(cache.table(kind)[i / 64], kNoPage);
            ASSERT_EQ(slot(kind, i), tokens[i]);
          }
        }
        cache.Commit(std::span(tokens).subspan(first, end - first));
      }
    }
  }
}

}  // namespace
}  // namespace culet
