// The bytes behind page ids. The cache moves them about, and never looks inside.
#pragma once

#include <cstddef>
#include <span>

#include "base/kv_page.h"

namespace culet {

class PageStore {
 public:
  virtual ~PageStore() = default;

  // Comes before a page's first use, and its first after Discard(). Throws if there is no memory.
  virtual void Provide(KvKind kind, PageId page) = 0;
  virtual void Discard(KvKind kind, PageId page) = 0;
  virtual void Copy(KvKind kind, PageId from, PageId to) = 0;
  virtual void Read(KvKind kind, PageId page, std::span<std::byte> bytes) = 0;
  virtual void Write(KvKind kind, PageId page, std::span<const std::byte> bytes) = 0;
};

}  // namespace culet
