#include "backend/device/device_pages.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"

namespace culet::device {

DevicePages::DevicePages(Device& device, std::vector<KvShape> slots, Format format)
    : device_(device), slots_(std::move(slots)), format_(format), arrays_(Describe({})) {
  for (const KvShape& slot : slots_) page_bytes_[slot.kind] += 2 * RowBytes(slot) * kPagePositions;
}

size_t DevicePages::RowBytes(const KvShape& slot) const {
  return static_cast<size_t>(slot.heads) * slot.head_dim * BlockBytes(format_);
}

PerKind<int> DevicePages::MostPages() const {
  constexpr size_t kMost = std::numeric_limits<int32_t>::max();  // Kernels index in 32 bits.
  PerKind<int> pages = {kMost / kPagePositions, kMost / kPagePositions};
  for (const KvShape& slot : slots_) {
    if (slot.heads == 0) continue;
    const size_t rows = std::min(device_.LargestArray(), kMost) / RowBytes(slot) - 1;
    pages[slot.kind] = std::min(pages[slot.kind], static_cast<int>(rows / kPagePositions));
  }
  return pages;
}

std::unique_ptr<Arrays> DevicePages::Describe(PerKind<int> capacity) const {
  std::vector<ArrayShape> shapes;
  for (const KvShape& slot : slots_) {
    shapes.insert(shapes.end(), 2,
                  {format_, int64_t{slot.heads} * slot.head_dim,
                   int64_t{capacity[slot.kind]} * kPagePositions + 1});
  }
  return device_.Describe(shapes);
}

size_t DevicePages::Bytes(PerKind<int> capacity) const { return Describe(capacity)->bytes(); }

void DevicePages::Load(PerKind<int> capacity) {
  for (const KvKind kind : kKvKinds) {
    if (page_bytes_[kind] == 0) capacity[kind] = 0;
    if (capacity[kind] > MostPages()[kind]) {
      Fail("{} can address {} KV pages of a kind, but {} were asked for", device_.info().name,
           MostPages()[kind], capacity[kind]);
    }
  }
  capacity_ = capacity;
  arrays_ = Describe(capacity);
  arrays_->Allocate();
  for (int array = 0; array < 2 * std::ssize(slots_); ++array) {
    const KvShape& slot = slots_[array / 2];
    if (slot.heads == 0) continue;
    const std::vector<std::byte> zeros(RowBytes(slot));
    arrays_->Write(array, RowOfZeros(capacity[slot.kind]) * zeros.size(), zeros);
  }
}

template <typename Visit>
void DevicePages::ForEachArray(KvKind kind, PageId page, const Visit& visit) {
  if (page_bytes_[kind] == 0) return;
  if (page < 0 || page >= capacity_[kind]) {
    Fail("there is no page {} among the device's {}", page, capacity_[kind]);
  }
  device_.Wait();
  for (int array = 0; array < 2 * std::ssize(slots_); ++array) {
    const KvShape& slot = slots_[array / 2];
    if (slot.kind == kind && slot.heads > 0) visit(array, RowBytes(slot) * kPagePositions);
  }
}

void DevicePages::Copy(KvKind kind, PageId from, PageId to) {
  ForEachArray(kind, std::min(from, to) < 0 ? kNoPage : std::max(from, to), [&](int array, size_t) {
    arrays_->CopyRows(array, int64_t{from} * kPagePositions, int64_t{to} * kPagePositions,
                      kPagePositions);
  });
}

void DevicePages::Read(KvKind kind, PageId page, std::span<std::byte> bytes) {
  ForEachArray(kind, page, [&](int array, size_t size) {
    arrays_->Read(array, page * size, bytes.first(size));
    bytes = bytes.subspan(size);
  });
}

void DevicePages::Write(KvKind kind, PageId page, std::span<const std::byte> bytes) {
  ForEachArray(kind, page, [&](int array, size_t size) {
    arrays_->Write(array, page * size, bytes.first(size));
    bytes = bytes.subspan(size);
  });
}

}  // namespace culet::device
