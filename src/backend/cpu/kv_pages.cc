#include "backend/cpu/kv_pages.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"

namespace culet::cpu {
namespace {

static_assert(sizeof(KeyValueScales) == 2 * kPagePositions * sizeof(float));

// Lets the values stand in for the keys' channels that do not turn, if the kernels can.
void ShareValuesWithKeys(KvPages::Layer& layer) {
  const KvShape& shape = layer.shape;
  const int half = shape.head_dim / 2;
  const int pairs = shape.turned_pairs;
  if (shape.key_gain.empty() || pairs == 0 || pairs == half || pairs % kTurnedPairMultiple != 0 ||
      half % kTurnedPairMultiple != 0) {
    return;
  }
  // Dividing the turned channels by their largest gain brings them to the values' size.
  float largest = 0;
  for (int i = 0; i < shape.head_dim; ++i) {
    if (i % half < pairs) largest = std::max(largest, std::abs(shape.key_gain[i]));
  }
  if (!std::isnormal(largest)) return;
  for (int i = 0; i < shape.head_dim; ++i) {
    layer.query_gains.push_back(i % half < pairs ? largest : shape.key_gain[i]);
  }
  layer.layout.turned_pairs = pairs;
  layer.layout.key_factor = 1 / largest;
  layer.layout.query_gains = layer.query_gains.data();
}

void LayOutHead(KvPages::Layer& layer, int numbers_per_word, bool eight_bit) {
  const int head_dim = layer.shape.head_dim;
  if (head_dim > kMaxHeadDim) {
    Fail("attention heads have {} channels, but the CPU kernels take at most {}", head_dim,
         kMaxHeadDim);
  }
  ShareValuesWithKeys(layer);
  HeadLayout& layout = layer.layout;
  layout.head_dim = head_dim;
  layout.number_bytes = eight_bit ? 1 : 4 / numbers_per_word;
  // A run must not hold both turned channels and others.
  layout.mixed = eight_bit && head_dim % (2 * kMixedChannels) == 0 &&
                 layout.turned_pairs % kMixedChannels == 0;
  layout.key_words = DivideUp(head_dim, numbers_per_word);
  layout.stored_key_words =
      layout.turned_pairs > 0 ? 2 * layout.turned_pairs / numbers_per_word : layout.key_words;
  layout.value_lanes = RoundUp(head_dim, kValueLaneMultiple);
  const size_t channel_bytes = static_cast<size_t>(layout.number_bytes) * kPagePositions;
  layout.values_offset =
      sizeof(KeyValueScales) + channel_bytes * layout.stored_key_words * numbers_per_word;
  layout.bytes = layout.values_offset + channel_bytes * layout.value_lanes;
  if (eight_bit || layout.turned_pairs > 0) {
    layout.scratch_bytes = size_t{2} * layout.value_lanes * kPagePositions * 4 / numbers_per_word;
  }
}

}  // namespace

KvPages::KvPages(const std::vector<KvShape>& shapes, const AttentionKernels& kernels,
                 bool eight_bit)
    : layers_(shapes.size()) {
  for (size_t slot = 0; slot < shapes.size(); ++slot) {
    Layer& layer = layers_[slot];
    layer.shape = shapes[slot];
    layer.offset = page_bytes_[layer.shape.kind];
    LayOutHead(layer, kernels.numbers_per_word, eight_bit);
    page_bytes_[layer.shape.kind] += layer.shape.heads * layer.layout.bytes;
  }
  constexpr size_t kSlabBytes = size_t{64} << 20;
  for (const KvKind kind : kKvKinds) {
    if (page_bytes_[kind] == 0) continue;
    slab_pages_[kind] = static_cast<int>(DivideUp(kSlabBytes, page_bytes_[kind]));
  }
}

void KvPages::Provide(const Step& step) {
  for (const PerKind<PageTable>& tables : step.page_tables) {
    for (const KvKind kind : kKvKinds) {
      for (const PageId page : tables[kind]) Provide(kind, page);
    }
  }
}

void KvPages::Provide(KvKind kind, PageId page) {
  if (page_bytes_[kind] == 0) return;
  while (page / slab_pages_[kind] >= std::ssize(slabs_[kind])) {
    slabs_[kind].emplace_back(slab_pages_[kind] * page_bytes_[kind]);
  }
}

std::span<std::byte> KvPages::Bytes(KvKind kind, PageId page) const {
  if (page_bytes_[kind] == 0) return {};
  if (page < 0 || page / slab_pages_[kind] >= std::ssize(slabs_[kind])) {
    Fail("KV page {} was never provided", page);
  }
  return {
      slabs_[kind][page / slab_pages_[kind]].data() + page % slab_pages_[kind] * page_bytes_[kind],
      page_bytes_[kind]};
}

void KvPages::Discard(KvKind kind, PageId page) {
  if (slabs_[kind].empty() || page / slab_pages_[kind] >= std::ssize(slabs_[kind])) return;
  slabs_[kind][page / slab_pages_[kind]].Discard(page % slab_pages_[kind] * page_bytes_[kind],
                                                 page_bytes_[kind]);
}

}  // namespace culet::cpu
