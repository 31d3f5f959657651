#include "backend/cpu/kv_pages.h"

#include "base/arithmetic.h"
#include "base/error.h"

namespace culet::cpu {
namespace {

static_assert(sizeof(KeyValueScales) == 2 * kPagePositions * sizeof(float));

HeadLayout LayOutHead(int head_dim, int numbers_per_word) {
  if (head_dim > kMaxHeadDim) {
    Fail("attention heads have {} channels, but the CPU kernels take at most {}", head_dim,
         kMaxHeadDim);
  }
  HeadLayout layout;
  layout.head_dim = head_dim;
  layout.key_words = DivideUp(head_dim, numbers_per_word);
  layout.value_lanes = RoundUp(head_dim, kValueLaneMultiple);
  layout.values_offset = sizeof(KeyValueScales) + size_t{4} * layout.key_words * kPagePositions;
  layout.bytes =
      layout.values_offset + size_t{4} * layout.value_lanes * kPagePositions / numbers_per_word;
  return layout;
}

}  // namespace

KvPages::KvPages(const std::vector<KvShape>& shapes, const AttentionKernels& kernels) {
  for (const KvShape& shape : shapes) {
    const HeadLayout layout = LayOutHead(shape.head_dim, kernels.numbers_per_word);
    layers_.push_back({shape, layout, page_bytes_[shape.kind]});
    page_bytes_[shape.kind] += shape.heads * layout.bytes;
  }
}

void KvPages::Reserve(PerKind<int> pages) {
  for (const KvKind kind : kKvKinds) memory_[kind] = Region(pages[kind] * page_bytes_[kind]);
}

void KvPages::Discard(KvKind kind, PageId page) {
  memory_[kind].Discard(page * page_bytes_[kind], page_bytes_[kind]);
}

}  // namespace culet::cpu
