// The part of SequenceCache that takes up a cached prefix.
#include <algorithm>
#include <utility>

#include "cache/sequence_cache.h"

namespace culet {

void SequenceCache::Resume(const SequenceView& sequence, int limit, WantedPoints points) {
  const PrefixMatch match = cache_.Find(sequence, limit);
  points_ = std::move(points);
  visit_ = cache_.BeginVisit(sequence, match);
  if (cache_.retention_ == Retention::kLatestTurn) {
    WantPoint(match.length, PointKind::kFork);  // For a turn that is given up and asked anew.
  } else if (visit_.gap == 0 && match.shared >= geometry_.positions) {
    WantPoint(match.shared, PointKind::kFork);  // What two requests share, a third may.
  }
  TakeUp(sequence, limit, match);
}

// Everything in memory is held before a page is taken, since taking one may evict.
void SequenceCache::TakeUp(const SequenceView& sequence, int limit, const PrefixMatch& match) {
  const int whole_pages = match.length / geometry_.positions;
  limit_ = limit;
  first_held_ = geometry_.FirstPageKeptAt(match.length);
  while (indexed_pages() < whole_pages && match.pages[path_.size()].node != nullptr) {
    HoldLast(*match.pages[path_.size()].node);
  }
  length_ = indexed_pages() * geometry_.positions;
  PageNode* partial = whole_pages < std::ssize(match.pages) ? match.pages.back().node : nullptr;
  if (partial != nullptr && !CopyLastPage(*partial)) {
    Release(false);
    limit = whole_pages * geometry_.positions;
    return TakeUp(sequence, limit, cache_.Find(sequence, limit));
  }
  if (partial != nullptr) Extend(sequence, match.length);

  restoring_ = match.pages;
  restoring_to_ = match.length;
  next_to_restore_ = std::min(first_held_, indexed_pages());
  const auto lacks_page = [](const PageNode* node) { return node->pages.sliding == kNoPage; };
  const bool is_whole =
      length_ == match.length && std::none_of(path_.begin() + first_held_, path_.end(), lacks_page);
  if (is_whole || cache_.disk_ == nullptr) FinishRestoring(sequence);
}

// Returns false if the budget does not hold both the page and its copy.
bool SequenceCache::CopyLastPage(PageNode& source) {
  const auto release = [&] {
    for (const KvKind kind : kKvKinds) cache_.index_.Release(source, kind);
  };
  for (const KvKind kind : kKvKinds) cache_.index_.Hold(source, kind);
  const bool fits = cache_.MakeRoom({1, 1}) == Room::kMade;
  try {
    if (fits) Prepare(1);
  } catch (...) {
    release();
    throw;
  }
  release();
  if (!fits) return false;
  for (const KvKind kind : kKvKinds) {
    cache_.store_.Copy(kind, source.pages[kind], tables_[kind].back());
  }
  return true;
}

PerKind<int> SequenceCache::PagesToRestore() const {
  const int page = next_to_restore_;
  const bool is_new = page == indexed_pages();
  const bool lacks_sliding =
      page >= first_held_ && (is_new || path_[page]->pages.sliding == kNoPage);
  return {.sliding = lacks_sliding ? 1 : 0, .global = is_new ? 1 : 0};
}

bool SequenceCache::FetchPage(std::chrono::steady_clock::time_point deadline) {
  return cache_.disk_->Fetch(restoring_[next_to_restore_].digest, PagesToRestore(), deadline);
}

void SequenceCache::RestorePage(const SequenceView& sequence) {
  const int page = next_to_restore_++;
  const auto read = [&](KvKind kind) {
    const PageId id = cache_.Take(kind);
    bool is_read = false;
    try {
      is_read = cache_.disk_->Restore(restoring_[page].digest, kind, id);
    } catch (...) {
      cache_.pool_.Free(kind, id);
      throw;
    }
    if (!is_read) cache_.pool_.Free(kind, id);
    return is_read ? id : kNoPage;
  };

  bool is_whole = true;
  if (page == indexed_pages()) {
    tables_.global.push_back(read(KvKind::kGlobal));
    is_whole = tables_.global.back() != kNoPage;
    tables_.sliding.push_back(is_whole && page >= first_held_ ? read(KvKind::kSliding) : kNoPage);
    const int end = std::min(restoring_to_, (page + 1) * geometry_.positions);
    // A page that is still to be written to must not be indexed without its sliding half.
    if (end % geometry_.positions != 0 && tables_.sliding.back() == kNoPage) is_whole = false;
    if (is_whole) {
      Extend(sequence, end);
      MarkVerified();  // So that this request's error does not cost an earlier one's work.
    }
  } else if (page >= first_held_) {
    PageNode& node = *path_[page];
    if (node.pages.sliding == kNoPage) cache_.index_.GiveSlidingPage(node, read(KvKind::kSliding));
    tables_.sliding[page] = node.pages.sliding;
  }

  const bool is_seen = page >= geometry_.FirstPageSeenFrom(restoring_to_);
  if (!is_whole || (is_seen && tables_.sliding[page] == kNoPage)) {
    Release(false);
    return TakeUp(sequence, limit_, cache_.Find(sequence, limit_));
  }
  if (next_to_restore_ == std::ssize(restoring_)) FinishRestoring(sequence);
}

void SequenceCache::FinishRestoring(const SequenceView& sequence) {
  restoring_.clear();
  LeavePoints(sequence, 0);
  cache_.Trim();
}

}  // namespace culet
