// The KV cache on a device: an array of keys and one of values for each layer, a row a position.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/device/plugin.h"
#include "backend/gpu.h"

namespace culet::device {

class DevicePages final : public GpuPages {
 public:
  // Slots with no heads are elsewhere.
  DevicePages(Device& device, std::vector<KvShape> slots, Format format);

  const PerKind<size_t>& page_bytes() const override { return page_bytes_; }
  PerKind<int> MostPages() const override;
  size_t Bytes(PerKind<int> capacity) const override;

  void Load(PerKind<int> capacity) override;
  void Copy(KvKind kind, PageId from, PageId to) override;
  void Read(KvKind kind, PageId page, std::span<std::byte> bytes) override;
  void Write(KvKind kind, PageId page, std::span<const std::byte> bytes) override;

  const Arrays& arrays() const { return *arrays_; }
  const PerKind<int>& capacity() const { return capacity_; }

 private:
  size_t RowBytes(const KvShape& slot) const;
  std::unique_ptr<Arrays> Describe(PerKind<int> capacity) const;
  // Calls visit(array, the bytes of one page of it), once the device is idle.
  template <typename Visit>
  void ForEachArray(KvKind kind, PageId page, const Visit& visit);

  Device& device_;
  std::vector<KvShape> slots_;
  Format format_;
  PerKind<size_t> page_bytes_;
  PerKind<int> capacity_;
  std::unique_ptr<Arrays> arrays_;
};

// After the last page comes one row of zeros, which pads lists of rows.
inline int32_t RowOfZeros(int capacity) { return capacity * kPagePositions; }

}  // namespace culet::device
