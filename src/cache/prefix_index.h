// Every computed page in memory, as a tree in which a path from the top is a sequence.
//
// A node always has its global page, and may have lost its sliding one. Sequences that run hold
// nodes, and restore points pin them. Pages with neither are spare: still of use, but first to go.
#pragma once

#include <cstdint>
#include <map>
#include <ranges>

#include "cache/page_content.h"
#include "cache/page_pool.h"

namespace culet {

struct PageNode {
  int64_t id = 0;
  int index = 0;  // In its sequence's page table.
  PageNode* parent = nullptr;
  Digest parent_digest{};
  PageContent content;
  // An open node's only holder still appends to it, so others may copy it but not share it.
  bool open = true;
  Digest digest{};        // Once closed.
  bool verified = false;  // Finite logits have come from it, and from all before it.
  PerKind<PageId> pages;

  // The index's own.
  PerKind<int> holders;
  int pins = 0;
  int children = 0;
  PerKind<int64_t> spare_since;  // 0 if it is not spare.
};

class PrefixIndex {
 public:
  explicit PrefixIndex(PagePool& pool) : pool_(pool) {}

  auto ChildrenOf(const Digest& parent) const {
    const auto [first, last] = by_parent_.equal_range(parent);
    return std::ranges::subrange(first, last) | std::views::values;
  }
  // A closed node, or null.
  PageNode* Find(const Digest& parent, const Digest& digest) const;

  // A new open node, which owns `pages`.
  PageNode& Add(PageNode* parent, const Digest& parent_digest, PerKind<PageId> pages);
  // It has no holder, pin or child.
  void Remove(PageNode& node);
  // For a node that has none.
  void GiveSlidingPage(PageNode& node, PageId page);
  PageId TakeSlidingPage(PageNode& node);

  // Whoever holds a global page holds those before it.
  void Hold(PageNode& node, KvKind kind);
  void Release(PageNode& node, KvKind kind);
  void Pin(PageNode& node, int change);

  // Frees the page that has been spare the longest; a global one takes its node with it. Returns
  // false if there is none.
  bool FreeSpare(KvKind kind);

  PerKind<int> pages() const { return {sliding_pages_, static_cast<int>(nodes_.size())}; }
  PerKind<int> held_pages() const { return held_; }

 private:
  // Brackets a change to a node, to keep the counts and the lists of spare pages true.
  template <typename Change>
  void Update(PageNode& node, const Change& change);
  void Count(const PageNode& node, int sign);
  void SetSpare(PageNode& node, KvKind kind, bool spare);

  PagePool& pool_;
  int64_t serial_ = 0;
  std::map<int64_t, PageNode> nodes_;  // By id.
  std::multimap<Digest, PageNode*> by_parent_;
  PerKind<std::map<int64_t, PageNode*>> spare_;  // By spare_since.
  int sliding_pages_ = 0;
  PerKind<int> held_;
};

}  // namespace culet
