#include "server/http/request_memory.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "base/memory.h"
#include "server/http/api_error.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace culet::server {

RequestMemory::RequestMemory(size_t limit) : limit_(limit) {
#ifdef __GLIBC__
  // Left to itself, each thread's heap learns to keep up to 64 MiB that was freed.
  mallopt(M_MMAP_THRESHOLD, 256 << 10);
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
#endif
}

size_t RequestMemory::used() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

void RequestMemory::CheckSize(size_t bytes) const {
  if (bytes <= std::max(limit_, kSmallRequestBytes)) return;
  throw ApiError(413,
                 fmt::format("reading this request takes at least {}, but all requests together "
                             "have {}; send less or smaller media, or raise --request-memory",
                             HumanBytes(bytes), HumanBytes(limit_)),
                 "request_too_large");
}

void MemoryCharge::Set(size_t bytes) {
  const std::lock_guard lock(memory_.mutex_);
  Change(bytes);
}

void MemoryCharge::Add(size_t bytes) {
  const std::lock_guard lock(memory_.mutex_);
  Change(bytes_ + bytes);
}

void MemoryCharge::Force(size_t bytes) {
  const std::lock_guard lock(memory_.mutex_);
  memory_.used_ += bytes - std::exchange(bytes_, bytes);
}

void MemoryCharge::Change(size_t bytes) {
  const size_t others = memory_.used_ - bytes_;
  if (bytes > std::max(bytes_, kSmallRequestBytes) && others + bytes > memory_.limit_) {
    memory_.CheckSize(bytes);
    throw ApiError(429,
                   fmt::format("this request takes at least {}, but others hold {} of the {} that "
                               "--request-memory sets; try again shortly",
                               HumanBytes(bytes), HumanBytes(others), HumanBytes(memory_.limit_)),
                   "memory_full");
  }
  memory_.used_ = others + bytes;
  bytes_ = bytes;
}

}  // namespace culet::server
