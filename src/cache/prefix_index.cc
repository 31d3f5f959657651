#include "cache/prefix_index.h"

#include <utility>

namespace culet {

template <typename Change>
void PrefixIndex::Update(PageNode& node, const Change& change) {
  Count(node, -1);
  change();
  Count(node, 1);
  const bool has_sliding = node.pages.sliding != kNoPage;
  SetSpare(node, KvKind::kSliding, node.pins == 0 && node.holders.sliding == 0 && has_sliding);
  SetSpare(node, KvKind::kGlobal, node.pins == 0 && node.holders.global == 0 && node.children == 0);
}

void PrefixIndex::Count(const PageNode& node, int sign) {
  if (node.pages.sliding != kNoPage) sliding_pages_ += sign;
  for (const KvKind kind : kKvKinds) {
    if (node.pages[kind] != kNoPage && node.holders[kind] > 0) held_[kind] += sign;
  }
}

void PrefixIndex::SetSpare(PageNode& node, KvKind kind, bool spare) {
  int64_t& since = node.spare_since[kind];
  if (spare && since == 0) spare_[kind][since = ++serial_] = &node;
  if (!spare && since != 0) spare_[kind].erase(std::exchange(since, 0));
}

PageNode* PrefixIndex::Find(const Digest& parent, const Digest& digest) const {
  for (PageNode* node : ChildrenOf(parent)) {
    if (!node->open && node->digest == digest) return node;
  }
  return nullptr;
}

PageNode& PrefixIndex::Add(PageNode* parent, const Digest& parent_digest, PerKind<PageId> pages) {
  const int64_t id = ++serial_;
  PageNode& node = nodes_[id] = {.id = id,
                                 .index = parent != nullptr ? parent->index + 1 : 0,
                                 .parent = parent,
                                 .parent_digest = parent_digest,
                                 .pages = {kNoPage, kNoPage}};
  by_parent_.emplace(parent_digest, &node);
  Update(node, [&] { node.pages = pages; });
  if (parent != nullptr) Update(*parent, [&] { ++parent->children; });
  return node;
}

void PrefixIndex::Remove(PageNode& node) {
  Count(node, -1);
  for (const KvKind kind : kKvKinds) {
    SetSpare(node, kind, false);
    if (node.pages[kind] != kNoPage) pool_.Free(kind, node.pages[kind]);
  }
  auto entry = by_parent_.lower_bound(node.parent_digest);
  while (entry->second != &node) ++entry;
  by_parent_.erase(entry);
  if (PageNode* parent = node.parent) Update(*parent, [&] { --parent->children; });
  nodes_.erase(nodes_.find(node.id));
}

void PrefixIndex::GiveSlidingPage(PageNode& node, PageId page) {
  Update(node, [&] { node.pages.sliding = page; });
}

PageId PrefixIndex::TakeSlidingPage(PageNode& node) {
  const PageId page = node.pages.sliding;
  Update(node, [&] { node.pages.sliding = kNoPage; });
  return page;
}

void PrefixIndex::Hold(PageNode& node, KvKind kind) {
  Update(node, [&] { ++node.holders[kind]; });
}

void PrefixIndex::Release(PageNode& node, KvKind kind) {
  Update(node, [&] { --node.holders[kind]; });
}

void PrefixIndex::Pin(PageNode& node, int change) {
  Update(node, [&] { node.pins += change; });
}

bool PrefixIndex::FreeSpare(KvKind kind) {
  if (spare_[kind].empty()) return false;
  PageNode& node = *spare_[kind].begin()->second;
  if (kind == KvKind::kGlobal) {
    Remove(node);
  } else {
    pool_.Free(kind, TakeSlidingPage(node));
  }
  return true;
}

}  // namespace culet
