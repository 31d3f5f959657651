#include "cache/sequence_cache.h"

#include <algorithm>
#include <utility>

namespace culet {
namespace {

constexpr int kWindowsBetweenSparsePoints = 4;

}  // namespace

SequenceCache::~SequenceCache() {
  if (!restoring()) LeavePoint(length_, PointKind::kEnd);
  Release(false);
  cache_.Trim();
}

void SequenceCache::Discard() { Release(true); }

void SequenceCache::WantPoint(int position, PointKind kind) {
  PointKind& wanted = points_[position];
  wanted = std::max(wanted, kind);
}

PerKind<int> SequenceCache::PagesWanted(int count) const {
  PerKind<int> wanted;
  for (const KvKind kind : kKvKinds) {
    const auto held = static_cast<int>(tables_[kind].size());
    wanted[kind] = std::max(geometry_.PagesFor(length_ + count) - held, 0);
  }
  return wanted;
}

void SequenceCache::Prepare(int count) {
  const PerKind<int> wanted = PagesWanted(count);
  for (const KvKind kind : kKvKinds) {
    for (int i = 0; i < wanted[kind]; ++i) tables_[kind].push_back(cache_.Take(kind));
  }
}

void SequenceCache::Commit(const SequenceView& sequence, int length, bool verified) {
  const int before = length_;
  Extend(sequence, length);
  if (verified) MarkVerified();
  LeavePoints(sequence, before);
  ReleasePassedPages();
  cache_.Trim();
}

void SequenceCache::Extend(const SequenceView& sequence, int length) {
  while (length_ < length) {
    const int page = length_ / geometry_.positions;
    if (page == indexed_pages()) {
      PageNode* parent = page > 0 ? path_.back() : nullptr;
      HoldLast(cache_.index_.Add(parent, page > 0 ? parent->digest : RootDigest(sequence.salt),
                                 {tables_.sliding[page], tables_.global[page]}));
    }
    const int begin = page * geometry_.positions;
    length_ = std::min(length, begin + geometry_.positions);
    path_.back()->content = ContentOf(sequence, begin, length_);
    path_.back()->verified = false;
    if (length_ - begin == geometry_.positions) CloseLastPage();
  }
}

// If the index has the same page already, the sequence moves over to that one.
void SequenceCache::CloseLastPage() {
  PrefixIndex& index = cache_.index_;
  PageNode& own = *path_.back();
  own.digest = ChainDigest(own.parent_digest, own.content);
  PageNode* twin = index.Find(own.parent_digest, own.digest);
  own.open = false;
  if (twin == nullptr) return;
  if (twin->pages.sliding == kNoPage) index.GiveSlidingPage(*twin, index.TakeSlidingPage(own));
  twin->verified = twin->verified || own.verified;
  cache_.points_.MoveAll(own, *twin);
  index.Release(own, KvKind::kGlobal);
  if (own.index >= first_held_) index.Release(own, KvKind::kSliding);
  path_.pop_back();
  HoldLast(*twin);
  index.Remove(own);
}

void SequenceCache::HoldLast(PageNode& node) {
  path_.push_back(&node);
  for (const KvKind kind : kKvKinds) {
    const bool holds = kind == KvKind::kGlobal || node.index >= first_held_;
    if (holds) cache_.index_.Hold(node, kind);
    if (std::ssize(tables_[kind]) == node.index) tables_[kind].emplace_back();
    tables_[kind][node.index] = holds ? node.pages[kind] : kNoPage;
  }
}

void SequenceCache::MarkVerified() {
  for (PageNode* node = path_.back(); node != nullptr && !node->verified; node = node->parent) {
    node->verified = true;
  }
}

// Those in (after, length_].
void SequenceCache::LeavePoints(const SequenceView& sequence, int after) {
  for (auto point = points_.upper_bound(after); point != points_.upper_bound(length_); ++point) {
    LeavePoint(sequence.CutAtOrBefore(point->first), point->second);
  }
  const int spacing = kWindowsBetweenSparsePoints * std::max(geometry_.window, geometry_.positions);
  for (int position = (after / spacing + 1) * spacing; position <= length_; position += spacing) {
    LeavePoint(sequence.CutAtOrBefore(position), PointKind::kSparse);
  }
}

void SequenceCache::LeavePoint(int position, PointKind kind) {
  if (position == 0) return;
  const int last = (position - 1) / geometry_.positions;
  for (int page = std::min(geometry_.FirstPageSeenFrom(position), last); page <= last; ++page) {
    if (path_[page]->pages.sliding == kNoPage) return;
  }
  cache_.AddPoint(*path_[last], position, kind, visit_);
}

void SequenceCache::ReleasePassedPages() {
  for (; first_held_ < geometry_.FirstPageKeptAt(length_); ++first_held_) {
    cache_.index_.Release(*path_[first_held_], KvKind::kSliding);
    tables_.sliding[first_held_] = kNoPage;
  }
}

void SequenceCache::Release(bool discard) {
  PrefixIndex& index = cache_.index_;
  for (const KvKind kind : kKvKinds) {
    for (int page = indexed_pages(); page < std::ssize(tables_[kind]); ++page) {
      if (tables_[kind][page] != kNoPage) cache_.pool_.Free(kind, tables_[kind][page]);
    }
  }
  if (!path_.empty() && path_.back()->open) CloseLastPage();
  for (PageNode* node : path_) {
    index.Release(*node, KvKind::kGlobal);
    if (node->index >= first_held_) index.Release(*node, KvKind::kSliding);
  }
  for (; discard && !path_.empty(); path_.pop_back()) {
    PageNode& node = *path_.back();
    if (node.verified || node.holders.global > 0 || node.children > 0) break;
    cache_.points_.DropAllIn(node);
    if (cache_.disk_ != nullptr) cache_.disk_->Forget(node.digest);
    index.Remove(node);
  }
  path_.clear();
  tables_ = {};
  restoring_.clear();
  length_ = first_held_ = 0;
}

}  // namespace culet
