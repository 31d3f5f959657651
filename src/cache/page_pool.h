// Hands out KV pages under one memory budget. It never sees their bytes.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "base/kv_page.h"

namespace culet {

class PagePool {
 public:
  using Discard = std::function<void(KvKind, PageId)>;

  // A freed page stays resident for the next taker of its kind. `discard` is called on it only if
  // the other kind needs the memory.
  PagePool(PerKind<size_t> page_bytes, size_t budget_bytes, Discard discard);

  // Every id is below this.
  PerKind<int> capacity() const;

  // Throws if the pages in use would pass the budget.
  PageId Take(KvKind kind);
  void Free(KvKind kind, PageId page);

  size_t budget_bytes() const { return budget_bytes_; }
  size_t used_bytes() const { return Bytes(used_); }
  size_t resident_bytes() const;
  size_t Bytes(PerKind<int> pages) const;

 private:
  PerKind<size_t> page_bytes_;
  size_t budget_bytes_;
  Discard discard_;
  PerKind<int> used_;
  PerKind<int> issued_;  // Ids so far.
  PerKind<std::vector<PageId>> resident_free_;
  PerKind<std::vector<PageId>> discarded_;
};

}  // namespace culet
