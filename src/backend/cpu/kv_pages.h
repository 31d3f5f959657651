// The bytes of the KV cache. A page holds, for each layer of its kind, each KV head's HeadLayout.
#pragma once

#include <vector>

#include "backend/cpu/kernel_table.h"
#include "backend/program.h"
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

  void Reserve(PerKind<int> pages);
  void Discard(KvKind kind, PageId page);

  std::byte* Head(const Layer& layer, PageId page, int head) const {
    const KvKind kind = layer.shape.kind;
    return memory_[kind].data() + page * page_bytes_[kind] + layer.offset +
           head * layer.layout.bytes;
  }

 private:
  std::vector<Layer> layers_;
  PerKind<size_t> page_bytes_;
  PerKind<Region> memory_;
};

}  // namespace culet::cpu
