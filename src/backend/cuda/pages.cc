#include "backend/cuda/pages.h"

#include <limits>

namespace culet::cuda {

static_assert(kPageSlots == kPagePositions);

PageHead::PageHead(const KvShape& shape, bool exact)
    : value_bands(PartsOf(shape.head_dim, kBandChannels)),
      key_bands(value_bands),
      band_bytes(kBandNumbers * (exact ? 4 : 2)) {
  if (shape.head_dim > kMaxHeadChannels) {
    Fail("attention heads have {} channels, but the CUDA kernels take at most {}", shape.head_dim,
         kMaxHeadChannels);
  }
  // The turned channels must fill whole bands, and begin with a thread's eight.
  const int turned = 2 * shape.turned_pairs;
  if (!shape.key_gain.empty() && turned > 0 && turned < shape.head_dim &&
      turned % kBandChannels == 0 && shape.head_dim % (2 * kThreadColumns) == 0) {
    turned_pairs = shape.turned_pairs;
    key_bands = turned / kBandChannels;
  }
}

std::vector<QueryColumn> QueryColumns(const KvShape& shape, const PageHead& layout, float scale) {
  std::vector<QueryColumn> columns(static_cast<size_t>(layout.scored_bands()) * kBandChannels);
  const int pairs = layout.turned_pairs;
  const int half = shape.head_dim / 2;
  for (int channel = 0; channel < shape.head_dim; ++channel) {
    if (pairs == 0) {
      columns[channel] = {channel, scale};
    } else if (channel % half >= pairs) {
      columns[channel] = {channel, scale * shape.key_gain[channel]};
    } else {
      const int place = channel / half * pairs + channel % half;
      columns[layout.value_bands * kBandChannels + place] = {channel, scale};
    }
  }
  return columns;
}

PageArrays::PageArrays(Context& context, const std::vector<KvShape>& slots, bool exact)
    : context_(context) {
  for (const KvShape& slot : slots) {
    offsets_.push_back(page_bytes_[slot.kind]);
    page_bytes_[slot.kind] += static_cast<size_t>(slot.heads) * PageHead(slot, exact).bytes();
  }
}

PerKind<int> PageArrays::MostPages() const {
  constexpr int kMost = std::numeric_limits<int>::max() / kPagePositions;
  return {kMost, kMost};
}

size_t PageArrays::Bytes(PerKind<int> capacity) const {
  return capacity.sliding * page_bytes_.sliding + capacity.global * page_bytes_.global;
}

void PageArrays::Load(PerKind<int> capacity) {
  for (const KvKind kind : kKvKinds) {
    memory_[kind] = context_.Allocate(capacity[kind] * page_bytes_[kind]);
  }
  capacity_ = capacity;
}

void PageArrays::RequirePage(KvKind kind, PageId page) const {
  if (page < 0 || page >= capacity_[kind]) {
    Fail("KV page {} is not among the {} on {}", page, capacity_[kind], context_.card().name);
  }
}

char* PageArrays::PageOfSize(KvKind kind, PageId page, size_t bytes) const {
  if (bytes != page_bytes_[kind]) Fail("a KV page has {} bytes, not {}", page_bytes_[kind], bytes);
  RequirePage(kind, page);
  return memory_[kind].get() + page * bytes;
}

void PageArrays::Copy(KvKind kind, PageId from, PageId to) {
  const size_t bytes = page_bytes_[kind];
  if (from == to) return;
  context_.Copy(PageOfSize(kind, to, bytes), PageOfSize(kind, from, bytes), bytes);
}

void PageArrays::Read(KvKind kind, PageId page, std::span<std::byte> bytes) {
  context_.Download(bytes.data(), PageOfSize(kind, page, bytes.size()), bytes.size());
  context_.Wait();
}

void PageArrays::Write(KvKind kind, PageId page, std::span<const std::byte> bytes) {
  context_.Upload(PageOfSize(kind, page, bytes.size()), bytes.data(), bytes.size());
  context_.Wait();
}

}  // namespace culet::cuda
