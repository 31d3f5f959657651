#include "cache/sequence_cache.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace culet {
namespace {

// The most pages that a run of positions can touch.
int PagesTouched(int positions) { return DivideUp(positions - 1, kPagePositions) + 1; }

}  // namespace

PerKind<int> PeakPages(int length, int window, int chunk, int restore_points) {
  const int all = DivideUp(length, kPagePositions);
  const int sliding =
      PagesTouched(window - 1 + chunk) + restore_points * PagesTouched(window - 1 + kRestoreSlack);
  return {.sliding = std::min(sliding, all), .global = all};
}

int SequenceCache::FirstPageSeenFrom(int position) const {
  return std::max(position - window_ + 1, 0) / kPagePositions;
}

void SequenceCache::Prepare(int count) {
  const size_t pages = DivideUp(length() + count, kPagePositions);
  for (const KvKind kind : kKvKinds) {
    while (tables_[kind].size() < pages) {
      tables_[kind].push_back(pool_.Take(kind));
      ++held_[kind];
    }
  }
}

void SequenceCache::Commit(std::span<const TokenId> tokens) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  FreePassedPages();
}

void SequenceCache::SetRestorePoints(std::vector<int> lengths) {
  restore_points_ = std::move(lengths);
  first_unvisited_page_ = 0;
  FreePassedPages();
}

void SequenceCache::FreePassedPages() {
  for (int& page = first_unvisited_page_; page < FirstPageSeenFrom(length()); ++page) {
    const auto needs_page = [&](int point) {
      return page >= FirstPageSeenFrom(point - kRestoreSlack) && page * kPagePositions < point;
    };
    if (std::ranges::none_of(restore_points_, needs_page)) {
      Free(KvKind::kSliding, tables_.sliding[page]);
    }
  }
}

bool SequenceCache::HasWindowAt(int position) const {
  const auto first = tables_.sliding.begin() + FirstPageSeenFrom(position);
  const auto last = tables_.sliding.begin() + DivideUp(position, kPagePositions);
  return std::find(first, last, kNoPage) == last;
}

int SequenceCache::ResumeAt(std::span<const TokenId> tokens) {
  auto shared = static_cast<int>(std::ranges::mismatch(tokens, tokens_).in1 - tokens.begin());
  // Going back helps only where it leaves a missing page behind, which is at a page's edge.
  while (!HasWindowAt(shared)) shared = (shared - 1) / kPagePositions * kPagePositions;
  Rewind(shared);
  return shared;
}

void SequenceCache::Rewind(int length) {
  tokens_.resize(length);
  const size_t pages = DivideUp(length, kPagePositions);
  for (const KvKind kind : kKvKinds) {
    for (; tables_[kind].size() > pages; tables_[kind].pop_back()) Free(kind, tables_[kind].back());
  }
  first_unvisited_page_ = 0;
}

void SequenceCache::Free(KvKind kind, PageId& page) {
  if (page == kNoPage) return;
  pool_.Free(kind, std::exchange(page, kNoPage));
  --held_[kind];
}

}  // namespace culet
