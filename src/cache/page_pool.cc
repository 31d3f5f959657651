#include "cache/page_pool.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/memory.h"

namespace culet {
namespace {

PageId Pop(std::vector<PageId>& pages) {
  const PageId page = pages.back();
  pages.pop_back();
  return page;
}

}  // namespace

PagePool::PagePool(PerKind<size_t> page_bytes, size_t budget_bytes, Discard discard)
    : page_bytes_(page_bytes), budget_bytes_(budget_bytes), discard_(std::move(discard)) {}

PerKind<int> PagePool::capacity() const {
  constexpr size_t kMost = std::numeric_limits<PageId>::max();
  PerKind<int> pages;
  for (const KvKind kind : kKvKinds) {
    const size_t fitting = page_bytes_[kind] == 0 ? kMost : budget_bytes_ / page_bytes_[kind];
    pages[kind] = static_cast<int>(std::min(fitting, kMost));
  }
  return pages;
}

size_t PagePool::Bytes(PerKind<int> pages) const {
  return pages.sliding * page_bytes_.sliding + pages.global * page_bytes_.global;
}

size_t PagePool::resident_bytes() const {
  return used_bytes() + resident_free_.sliding.size() * page_bytes_.sliding +
         resident_free_.global.size() * page_bytes_.global;
}

PageId PagePool::Take(KvKind kind) {
  if (used_bytes() + page_bytes_[kind] > budget_bytes_) {
    Fail("the KV cache needs {}, but its budget is {}",
         HumanBytes(used_bytes() + page_bytes_[kind]), HumanBytes(budget_bytes_));
  }
  ++used_[kind];
  if (!resident_free_[kind].empty()) return Pop(resident_free_[kind]);
  const KvKind other = kind == KvKind::kSliding ? KvKind::kGlobal : KvKind::kSliding;
  while (resident_bytes() > budget_bytes_) {
    discarded_[other].push_back(Pop(resident_free_[other]));
    discard_(other, discarded_[other].back());
  }
  return discarded_[kind].empty() ? issued_[kind]++ : Pop(discarded_[kind]);
}

void PagePool::Free(KvKind kind, PageId page) {
  --used_[kind];
  resident_free_[kind].push_back(page);
}

}  // namespace culet
