// The bytes of the KV cache. A page holds, for each layer of its kind, each KV head's HeadLayout.
#pragma once

#include <span>
#include <vector>

#include "backend/cpu/kernel_table.h"
#include "backend/program.h"
#include "backend/step.h"
#include "base/memory.h"

namespace culet::cpu {

class KvPages {
 public:
  struct Layer {
    KvShape shape;
    HeadLayout layout;
    size_t offset = 0;               // In a page.
    std::vector<float> query_gains;  // What `layout` points at.
  };

  KvPages(const std::vector<KvShape>& shapes, const AttentionKernels& kernels, bool eight_bit);

  const PerKind<size_t>& page_bytes() const { return page_bytes_; }
  const Layer& layer(Kv kv) const { return layers_[kv.slot]; }

  // Makes sure that the pages which a step writes exist.
  void Provide(const Step& step);
  void Provide(KvKind kind, PageId page);
  void Discard(KvKind kind, PageId page);
  // Fails for a page that was never provided.
  std::span<std::byte> Bytes(KvKind kind, PageId page) const;

  std::byte* Head(const Layer& layer, PageId page, int head) const {
    const KvKind kind = layer.shape.kind;
    return slabs_[kind][page / slab_pages_[kind]].data() +
           page % slab_pages_[kind] * page_bytes_[kind] + layer.offset + head * layer.layout.bytes;
  }

 private:
  std::vector<Layer> layers_;
  PerKind<size_t> page_bytes_;
  // Address space is taken a slab at a time, since it may be limited too.
  PerKind<int> slab_pages_;
  PerKind<std::vector<Region>> slabs_;
};

}  // namespace culet::cpu
