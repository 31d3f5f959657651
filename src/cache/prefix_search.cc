#include "cache/prefix_search.h"

#include <algorithm>

namespace culet {
namespace {

class Search {
 public:
  Search(const PrefixIndex& index, const DiskTier* disk, const PageGeometry& geometry,
         const SequenceView& sequence)
      : index_(index), disk_(disk), geometry_(geometry), sequence_(sequence) {}

  PrefixMatch Run(int limit) {
    FollowWholePages();
    const int positions = geometry_.positions;
    const auto whole = static_cast<int>(chain_.size());
    PrefixMatch match = {.shared = whole * positions + BestSource(whole, positions, false).shared};
    // Within a page the latest position is the best, since it also needs the fewest old pages.
    for (int end = sequence_.CutAtOrBefore(std::min(limit, match.shared)); end > 0;) {
      const int page = (end - 1) / positions;
      const int begin = page * positions;
      const Candidate last = BestSource(page, end - begin, true);
      const int length = sequence_.CutAtOrBefore(begin + last.shared);
      if (length > begin && HasSlidingPages(geometry_.FirstPageSeenFrom(length), page)) {
        match.length = length;
        match.pages.assign(chain_.begin(), chain_.begin() + page);
        match.pages.push_back(length - begin == positions ? chain_[page] : last.source);
        break;
      }
      end = sequence_.CutAtOrBefore(begin);
    }
    match.parents = std::move(parents_);
    return match;
  }

 private:
  struct Candidate {
    PageSource source;
    int shared = 0;
  };

  PageContent Content(int page, int length) const {
    return ContentOf(sequence_, page * geometry_.positions, page * geometry_.positions + length);
  }

  bool IsOnDisk(const Digest& digest, KvKind kind) const {
    const DiskTier::Entry* entry = disk_ != nullptr ? disk_->Find(digest) : nullptr;
    return entry != nullptr && entry->Has(kind);
  }

  void FollowWholePages() {
    parents_ = {RootDigest(sequence_.salt)};
    for (int page = 0; page < sequence_.length() / geometry_.positions; ++page) {
      const Digest digest = ChainDigest(parents_.back(), Content(page, geometry_.positions));
      PageNode* node = index_.Find(parents_.back(), digest);
      if (node == nullptr && !IsOnDisk(digest, KvKind::kGlobal)) break;
      chain_.push_back({digest, node});
      parents_.push_back(digest);
    }
  }

  bool HasSlidingPages(int first, int end) const {
    for (int page = first; page < end; ++page) {
      const PageSource& source = chain_[page];
      const bool in_memory = source.node != nullptr && source.node->pages.sliding != kNoPage;
      if (!in_memory && !IsOnDisk(source.digest, KvKind::kSliding)) return false;
    }
    return true;
  }

  // What agrees with the most of a page's first `length` positions; from memory, on a tie.
  Candidate BestSource(int page, int length, bool needs_both_kinds) const {
    const PageContent content = Content(page, length);
    Candidate best;
    for (PageNode* node : index_.ChildrenOf(parents_[page])) {
      if (needs_both_kinds && node->pages.sliding == kNoPage) continue;
      const int shared = SharedLength(content, node->content);
      if (shared > best.shared) best = {{node->digest, node}, shared};
    }
    if (disk_ == nullptr) return best;
    for (const DiskTier::Entry* entry : disk_->ChildrenOf(parents_[page])) {
      if (!entry->Has(KvKind::kSliding) || !entry->Has(KvKind::kGlobal)) continue;
      const int shared = SharedLength(content, entry->content);
      if (shared > best.shared) best = {{entry->digest, nullptr}, shared};
    }
    return best;
  }

  const PrefixIndex& index_;
  const DiskTier* disk_;
  const PageGeometry& geometry_;
  const SequenceView& sequence_;
  std::vector<PageSource> chain_;  // The whole pages that the sequence shares.
  std::vector<Digest> parents_;    // Of each of those, and of the next.
};

}  // namespace

PrefixMatch FindPrefix(const PrefixIndex& index, const DiskTier* disk, const PageGeometry& geometry,
                       const SequenceView& sequence, int limit) {
  return Search(index, disk, geometry, sequence).Run(limit);
}

}  // namespace culet
