// One running sequence's KV pages. What it commits is in the index at once, for others to share.
//
// There is no ring. It lets go of a sliding page only after a step, once the committed length has
// passed its window, so no query can lose a key. Rows that are never committed leave no trace.
#pragma once

#include <chrono>
#include <map>
#include <span>
#include <vector>

#include "cache/kv_cache.h"

namespace culet {

// Restore points by position.
using WantedPoints = std::map<int, PointKind>;

// Every function takes the same sequence, which may have grown since.
class SequenceCache {
 public:
  explicit SequenceCache(KvCache& cache) : cache_(cache), geometry_(cache.geometry()) {}
  // What was committed stays cached.
  ~SequenceCache();
  SequenceCache(const SequenceCache&) = delete;
  SequenceCache& operator=(const SequenceCache&) = delete;

  // Comes first. Takes up the longest cached prefix of at most `limit` tokens. It leaves `points`,
  // and sparse ones between them, as it passes.
  void Resume(const SequenceView& sequence, int limit, WantedPoints points);
  // While this is true, part of that prefix is still on the disk and length() is short of it.
  bool restoring() const { return !restoring_.empty(); }
  // What RestorePage() would take.
  PerKind<int> PagesToRestore() const;
  // Has those read in the background. Returns false at the deadline, and true once RestorePage()
  // will not wait for the disk. Sequences that do this in turn undo each other's work.
  bool FetchPage(std::chrono::steady_clock::time_point deadline);
  // Reads a page of each kind. After a damaged one, it settles for the next best prefix.
  void RestorePage(const SequenceView& sequence);

  // A request that waits for this one to compute their common prefix can then resume there.
  void WantPoint(int position, PointKind kind);

  int length() const { return length_; }
  std::span<const PageId> table(KvKind kind) const { return tables_[kind]; }
  // Of the global pages that KvCache::held_pages() counts.
  int indexed_pages() const { return static_cast<int>(path_.size()); }

  // What Prepare() would take.
  PerKind<int> PagesWanted(int count) const;
  // Takes the pages for the next `count` tokens. Throws if there is no memory for them.
  void Prepare(int count);
  // Records that the tokens up to `length` were computed; with `verified`, that the last of them
  // gave finite logits.
  void Commit(const SequenceView& sequence, int length, bool verified);
  // Ends the sequence, and takes what finite logits never vouched for out of the cache.
  void Discard();

 private:
  void TakeUp(const SequenceView& sequence, int limit, const PrefixMatch& match);
  bool CopyLastPage(PageNode& source);
  void FinishRestoring(const SequenceView& sequence);

  void Extend(const SequenceView& sequence, int length);
  void CloseLastPage();
  void HoldLast(PageNode& node);
  void MarkVerified();
  void LeavePoints(const SequenceView& sequence, int after);
  void LeavePoint(int position, PointKind kind);
  void ReleasePassedPages();
  void Release(bool discard);

  KvCache& cache_;
  const PageGeometry& geometry_;
  int length_ = 0;
  std::vector<PageNode*> path_;
  int first_held_ = 0;  // It holds the sliding pages of the path from here on.
  // Pages past the path's end are its own, and not in the index.
  PerKind<std::vector<PageId>> tables_;
  WantedPoints points_;
  Visit visit_;

  std::vector<PageSource> restoring_;  // The prefix's pages; only their digests stay good.
  int restoring_to_ = 0;
  int next_to_restore_ = 0;
  int limit_ = 0;
};

}  // namespace culet
