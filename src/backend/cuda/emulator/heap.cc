#include "backend/cuda/emulator/heap.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "backend/cuda/emulator/refusal.h"

namespace culet::cuda::emulator {

constexpr size_t kAlignment = 256;

Allocation::Allocation(size_t size)
    : pages(size),
      begin(pages.end() - (size + kAlignment - 1) / kAlignment * kAlignment),
      bytes(size) {}

bool Allocation::Holds(const void* at, size_t size) const {
  const size_t offset = reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(begin);
  return offset < bytes && size <= bytes - offset;
}

Allocation& Heap::Allocate(size_t bytes) {
  Require(bytes > 0, kInvalidValue, "an allocation of no bytes");
  Require(bytes < size_t{1} << 46, api::kOutOfMemory);
  auto allocation = std::make_unique<Allocation>(bytes);
  auto& slot = allocations_[allocation->begin];
  slot = std::move(allocation);
  bytes_ += bytes;
  return *slot;
}

void Heap::Free(const void* begin) {
  const auto found = allocations_.find(begin);
  Require(found != allocations_.end(), kInvalidValue, "no allocation begins at that address");
  bytes_ -= found->second->bytes;
  last_found_ = nullptr;
  allocations_.erase(found);
}

Allocation* Heap::Find(const void* at, size_t bytes) {
  if (last_found_ && last_found_->Holds(at, bytes)) return last_found_;
  auto found = allocations_.upper_bound(at);
  if (found == allocations_.begin()) return nullptr;
  last_found_ = (--found)->second.get();
  return last_found_->Holds(at, bytes) ? last_found_ : nullptr;
}

void Heap::SetAccessible(bool accessible) {
  for (const auto& [begin, allocation] : allocations_) allocation->pages.SetAccessible(accessible);
}

bool Heap::IsOverrun() const {
  return std::ranges::any_of(allocations_, [](const auto& entry) {
    const Allocation& allocation = *entry.second;
    return !IsUnwritten(allocation.begin + allocation.bytes, allocation.pages.end());
  });
}

}  // namespace culet::cuda::emulator
