// The KV cache on a GPU: one array of pages for each kind, as kernels/layouts.h describes them.
#pragma once

#include <vector>

#include "backend/cuda/context.h"
#include "backend/gpu.h"

namespace culet::cuda {

struct PageHead {
  // Throws for a head that the kernels cannot take.
  PageHead(const KvShape& shape, bool exact);

  int turned_pairs = 0;  // If the values stand in for the keys' other channels.
  int value_bands = 0;
  int key_bands = 0;
  int band_bytes = 0;

  int bytes() const { return (value_bands + key_bands) * band_bytes + kFlawBytes; }
  int first_scored_band() const { return turned_pairs > 0 ? 0 : value_bands; }
  int scored_bands() const { return value_bands + key_bands - first_scored_band(); }
};

// [layout.scored_bands() * 32]
std::vector<QueryColumn> QueryColumns(const KvShape& shape, const PageHead& layout, float scale);

class PageArrays final : public device::GpuPages {
 public:
  // Slots with no heads are elsewhere.
  PageArrays(Context& context, const std::vector<KvShape>& slots, bool exact);

  const PerKind<size_t>& page_bytes() const override { return page_bytes_; }
  PerKind<int> MostPages() const override;
  size_t Bytes(PerKind<int> capacity) const override;

  void Load(PerKind<int> capacity) override;
  void Copy(KvKind kind, PageId from, PageId to) override;
  void Read(KvKind kind, PageId page, std::span<std::byte> bytes) override;
  void Write(KvKind kind, PageId page, std::span<const std::byte> bytes) override;

  // Throws unless there is such a page, since a kernel would fault.
  void RequirePage(KvKind kind, PageId page) const;
  // A layer's place in page 0.
  char* Layer(KvKind kind, Kv kv) const { return memory_[kind].get() + offsets_[kv.slot]; }

 private:
  char* PageOfSize(KvKind kind, PageId page, size_t bytes) const;

  Context& context_;
  std::vector<size_t> offsets_;  // By Kv::slot.
  PerKind<size_t> page_bytes_;
  PerKind<int> capacity_;
  PerKind<DeviceMemory> memory_;
};

}  // namespace culet::cuda
