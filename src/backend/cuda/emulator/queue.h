// A stream's work, which runs as late as it may: only when something waits for it.
#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "backend/cuda/emulator/block.h"
#include "backend/cuda/emulator/heap.h"

namespace culet::cuda::emulator {

struct Memory {
  Heap device;
  Heap pinned;
};

struct MemoryCopy {
  enum class Side : unsigned char { kDevice, kPinned, kPageable };

  void* to;
  Side to_side;
  const void* from;  // Null if the bytes are staged.
  Side from_side;
  size_t bytes;
  std::vector<char> staged;
};

// Where an event was recorded.
struct Mark {
  mutable std::optional<std::chrono::steady_clock::time_point> reached;
};

using Work = std::shared_ptr<const std::variant<KernelRun, MemoryCopy, Mark>>;

template <class T>
Work MakeWork(T what) {
  return std::make_shared<Work::element_type>(std::move(what));
}

class Queue {
 public:
  void Add(Work work);
  // Runs up to and including `last`, or else everything. A fault is thrown as a Refusal.
  void Run(Memory& memory, const Work& last = nullptr);

  size_t staged_bytes() const { return staged_bytes_; }

 private:
  std::deque<Work> waiting_;
  size_t staged_bytes_ = 0;
};

}  // namespace culet::cuda::emulator
