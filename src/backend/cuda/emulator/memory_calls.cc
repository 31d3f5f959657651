// The exported functions that allocate and copy.
#include <algorithm>
#include <bit>

#include "backend/cuda/emulator/driver.h"

namespace culet::cuda::emulator {
namespace {

using Side = MemoryCopy::Side;

// Past this an upload waits for the stream, so that a model is not held twice.
constexpr size_t kMaxStagedBytes = 64 << 20;

size_t FreeBytes(const EmulatedContext& context) {
  return DeviceBytes() - std::min(DeviceBytes(), context.memory.device.bytes());
}

char* DeviceRange(EmulatedContext& context, api::Address address, size_t bytes) {
  char* const at = std::bit_cast<char*>(address);
  Require(context.memory.device.Find(at, bytes), kInvalidValue,
          "the range is not inside one device allocation");
  return at;
}

Side HostSide(EmulatedContext& context, EmulatedStream& stream, const void* at, size_t bytes) {
  Require(at && !context.memory.device.Find(at, 1), kInvalidValue, "not an address of the host");
  if (context.memory.pinned.Find(at, bytes)) return Side::kPinned;
  Require(!context.memory.pinned.Find(at, 1), kInvalidValue, "the range leaves its pinned memory");
  RequireNotCapturing(stream, "a captured copy needs pinned memory");
  return Side::kPageable;
}

void Free(EmulatedContext& context, Heap& heap, const void* begin) {
  context.RequireNoCapture();
  if (!begin) return;
  context.RunAll();
  heap.Free(begin);
}

}  // namespace

CULET_EXPORT api::Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    Required(free) = FreeBytes(context);
    Required(total) = DeviceBytes();
  });
}

CULET_EXPORT api::Result cuMemAlloc_v2(api::Address* address, size_t bytes) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    context.RequireNoCapture();
    api::Address& result = Required(address);
    Require(bytes <= FreeBytes(context), api::kOutOfMemory);
    Allocation& allocation = context.memory.device.Allocate(bytes);
    allocation.pages.SetAccessible(false);
    result = std::bit_cast<api::Address>(allocation.begin);
  });
}

CULET_EXPORT api::Result cuMemFree_v2(api::Address address) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    Free(context, context.memory.device, std::bit_cast<void*>(address));
  });
}

CULET_EXPORT api::Result cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    context.RequireNoCapture();
    Require(flags < 8, kInvalidValue, "unknown flags");
    void*& result = Required(pointer);
    result = context.memory.pinned.Allocate(bytes).begin;
  });
}

CULET_EXPORT api::Result cuMemFreeHost(void* pointer) {
  return CallInContext(
      __func__, [&](EmulatedContext& context) { Free(context, context.memory.pinned, pointer); });
}

CULET_EXPORT api::Result cuMemcpyHtoDAsync_v2(api::Address to, const void* from, size_t bytes,
                                              api::CuStream handle) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    EmulatedStream& stream = context.StreamOf(handle);
    if (bytes == 0) return;
    MemoryCopy transfer{DeviceRange(context, to, bytes), Side::kDevice, from,
                        HostSide(context, stream, from, bytes), bytes};
    if (transfer.from_side == Side::kPageable) {
      if (stream.queue->staged_bytes() > kMaxStagedBytes) context.Run(*stream.queue);
      const char* const source = static_cast<const char*>(std::exchange(transfer.from, nullptr));
      transfer.staged.assign(source, source + bytes);
    }
    Submit(stream, MakeWork(std::move(transfer)));
  });
}

CULET_EXPORT api::Result cuMemcpyDtoHAsync_v2(void* to, api::Address from, size_t bytes,
                                              api::CuStream handle) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    EmulatedStream& stream = context.StreamOf(handle);
    if (bytes == 0) return;
    const Side side = HostSide(context, stream, to, bytes);
    Submit(stream,
           MakeWork(MemoryCopy{to, side, DeviceRange(context, from, bytes), Side::kDevice, bytes}));
    if (side == Side::kPageable) context.Run(*stream.queue);
  });
}

CULET_EXPORT api::Result cuMemcpyDtoDAsync_v2(api::Address to, api::Address from, size_t bytes,
                                              api::CuStream handle) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    EmulatedStream& stream = context.StreamOf(handle);
    if (bytes == 0) return;
    Require(std::max(to, from) - std::min(to, from) >= bytes, kInvalidValue, "the ranges overlap");
    Submit(stream, MakeWork(MemoryCopy{DeviceRange(context, to, bytes), Side::kDevice,
                                       DeviceRange(context, from, bytes), Side::kDevice, bytes}));
  });
}

}  // namespace culet::cuda::emulator
