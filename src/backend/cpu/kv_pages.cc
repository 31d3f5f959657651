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

void KvPages::Provide(const Step& step) {
  constexpr size_t kSlabBytes = size_t{64} << 20;
  for (const KvKind kind : kKvKinds) {
    if (page_bytes_[kind] == 0) continue;
    slab_pages_[kind] = static_cast<int>(DivideUp(kSlabBytes, page_bytes_[kind]));
    for (const StepRow& row : step.rows) {
      const PageId page = step.page_tables[row.sequence][kind][row.position / kPagePositions];
      while (page / slab_pages_[kind] >= std::ssize(slabs_[kind])) {
        slabs_[kind].emplace_back(slab_pages_[kind] * page_bytes_[kind]);
      }
    }
  }
}

void KvPages::Discard(KvKind kind, PageId page) {
  if (page_bytes_[kind] == 0) return;
  slabs_[kind]
      .at(page / slab_pages_[kind])
      .Discard(page % slab_pages_[kind] * page_bytes_[kind], page_bytes_[kind]);
}

}  // namespace culet::cpu
