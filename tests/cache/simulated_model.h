// A stand-in for a model on tiny pages. A slot holds a hash of all that came before it, as a key
// depends on all of that, so a page that is wrongly shared, lost or written over shows at once.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/split_mix.h"
#include "cache/sequence_cache.h"

namespace culet {

inline constexpr int kTinyPage = 4;
inline constexpr size_t kTinyPageBytes = kTinyPage * sizeof(uint64_t);

class SlotStore : public PageStore {
 public:
  void Provide(KvKind kind, PageId page) override {
    EXPECT_TRUE(pages[kind].try_emplace(page, kTinyPage).second);
  }
  void Discard(KvKind kind, PageId page) override { EXPECT_EQ(pages[kind].erase(page), 1); }
  void Copy(KvKind kind, PageId from, PageId to) override {
    pages[kind].at(to) = pages[kind].at(from);
  }
  void Read(KvKind kind, PageId page, std::span<std::byte> bytes) override {
    std::memcpy(bytes.data(), pages[kind].at(page).data(), kTinyPageBytes);
  }
  void Write(KvKind kind, PageId page, std::span<const std::byte> bytes) override {
    std::memcpy(pages[kind].at(page).data(), bytes.data(), kTinyPageBytes);
  }

  PerKind<std::map<PageId, std::vector<uint64_t>>> pages;
};

struct Text {
  std::vector<TokenId> tokens;
  std::vector<MediaSpan> media;
  std::string salt;

  SequenceView view() const { return {tokens, media, salt}; }
  int length() const { return view().length(); }

  Text& Append(int count, TokenId first) {
    tokens.resize(tokens.size() + count);
    std::iota(tokens.end() - count, tokens.end(), first);
    return *this;
  }
  Text& AppendMedia(int count, uint8_t content, bool is_block) {
    media.push_back({length(), length() + count, {content}, is_block});
    tokens.resize(tokens.size() + count);
    return *this;
  }
  // Media are kept whole, or not at all.
  Text First(int count) const {
    Text start = *this;
    for (; !start.media.empty() && start.media.back().end > count; start.media.pop_back()) {
      count = std::min(count, start.media.back().begin);
    }
    start.tokens.resize(count);
    return start;
  }
};

inline Text Counting(int length, TokenId first = 1) { return Text().Append(length, first); }

// One sequence on its way.
class SimulatedRun {
 public:
  SimulatedRun(KvCache& cache, SlotStore& store, Text text, WantedPoints points = {})
      : pages(cache), store_(store), window_(cache.geometry().window), text_(std::move(text)) {
    uint64_t hash = std::hash<std::string>()(text_.salt);
    for (int position = 0; position < text_.length(); ++position) {
      for (const MediaSpan& span : text_.media) {
        if (span.begin == position) hash = SplitMix(hash + span.digest[0] + (span.end << 8));
      }
      expected_.push_back(hash = SplitMix(hash + text_.tokens[position] + 1));
    }
    pages.Resume(text_.view(), text_.length() - 1, std::move(points));
  }

  const Text& text() const { return text_; }
  bool done() const { return !pages.restoring() && pages.length() == text_.length(); }
  // At least one, or one block.
  int NextRows(int most) const {
    const SequenceView view = text_.view();
    const int end = view.CutAtOrBefore(std::min(pages.length() + most, text_.length()));
    return (end > pages.length() ? end : view.MediaFrom(end)[0].end) - pages.length();
  }

  // `rejected` rows follow the others, and are never committed.
  void Step(int rows, int rejected = 0) {
    const int begin = pages.length();
    const int end = begin + rows;
    ASSERT_EQ(text_.view().CutAtOrBefore(begin), begin);
    pages.Prepare(rows + rejected);
    for (const KvKind kind : kKvKinds) {
      const auto slot = [&](int position) -> uint64_t& {
        return store_.pages[kind].at(pages.table(kind)[position / kTinyPage])[position % kTinyPage];
      };
      const uint64_t mark = kind == KvKind::kSliding ? 1 : 0;
      for (int i = begin; i < end + rejected; ++i) slot(i) = i < end ? expected_[i] ^ mark : 0;
      const int oldest = kind == KvKind::kSliding ? std::max(begin - window_ + 1, 0) : 0;
      for (int i = oldest; i < end; ++i) ASSERT_EQ(slot(i), expected_[i] ^ mark) << "at " << i;
    }
    pages.Commit(text_.view(), end, end == text_.length());
  }

  // Returns how much was cached.
  int Finish(int chunk = 8) {
    while (pages.restoring()) pages.RestorePage(text_.view());
    const int cached = pages.length();
    while (!done() && !testing::Test::HasFatalFailure()) Step(NextRows(chunk));
    return cached;
  }

  SequenceCache pages;

 private:
  SlotStore& store_;
  int window_;
  Text text_;
  std::vector<uint64_t> expected_;
};

// A cache with room for `pages` of either kind, a window of 12 and a slack of 3.
struct TinyCache {
  explicit TinyCache(size_t pages, Retention retention = Retention::kEverything, int window = 12)
      : cache({window, kTinyPage, 3}, {{1, 1}, pages}, retention, store) {}

  void OpenDisk(const std::filesystem::path& folder, size_t max_bytes = 1 << 20, uint8_t key = 0) {
    cache.OpenDisk({folder, max_bytes, {key}, {kTinyPageBytes, kTinyPageBytes}});
  }
  // Returns how much was cached. `turn` is where its last turn starts; by default at its end.
  int Run(const Text& text, std::optional<int> turn = {}) {
    const WantedPoints points = {{turn.value_or(text.length()), PointKind::kTurnStart}};
    return SimulatedRun(cache, store, text, points).Finish();
  }
  int used_pages() const { return cache.pool().used().sliding + cache.pool().used().global; }

  SlotStore store;
  KvCache cache;
};

}  // namespace culet
