// Shows the cache a back end's pages.
#pragma once

#include <cstddef>
#include <span>

#include "backend/backend.h"
#include "cache/page_store.h"

namespace culet {

class BackendPages final : public PageStore {
 public:
  explicit BackendPages(Backend& backend) : backend_(backend) {}

  void Provide(KvKind kind, PageId page) override { backend_.ProvidePage(kind, page); }
  void Discard(KvKind kind, PageId page) override { backend_.DiscardPage(kind, page); }
  void Copy(KvKind kind, PageId from, PageId to) override { backend_.CopyPage(kind, from, to); }
  void Read(KvKind kind, PageId page, std::span<std::byte> bytes) override {
    backend_.ReadPage(kind, page, bytes);
  }
  void Write(KvKind kind, PageId page, std::span<const std::byte> bytes) override {
    backend_.WritePage(kind, page, bytes);
  }

 private:
  Backend& backend_;
};

}  // namespace culet
