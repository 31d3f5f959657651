#pragma once

#include <cstddef>
#include <map>
#include <memory>

#include "backend/cuda/emulator/pages.h"

namespace culet::cuda::emulator {

// Its end is as near a guard as its alignment allows.
struct Allocation {
  explicit Allocation(size_t size);
  bool Holds(const void* at, size_t size) const;

  Pages pages;
  char* begin;
  size_t bytes;
};

// A context's device memory, or its pinned memory.
class Heap {
 public:
  Allocation& Allocate(size_t bytes);
  void Free(const void* begin);

  // Null unless one allocation holds all of the range.
  Allocation* Find(const void* at, size_t bytes);
  size_t bytes() const { return bytes_; }

  void SetAccessible(bool accessible);
  // Whether something was written between an allocation and its guard. All must be accessible.
  bool IsOverrun() const;

 private:
  std::map<const void*, std::unique_ptr<Allocation>> allocations_;
  Allocation* last_found_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace culet::cuda::emulator
