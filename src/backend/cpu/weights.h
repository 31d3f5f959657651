// Packing a checkpoint's matrices into the kernels' layout.
#pragma once

#include <deque>

#include "backend/cpu/layouts.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "tensor/tensor.h"

namespace culet::cpu {

// All of a model's matrices, one after another in the order they are used.
class Weights {
 public:
  explicit Weights(int strip_rows) : strip_rows_(strip_rows) {}

  // The matrix stays where it is, and gets its data from Pack().
  const PackedMatrix* Add(const Tensor& source);

  size_t bytes() const { return bytes_; }

  // Loses nothing, and leaves no mapped source resident.
  void Pack(ThreadPool& pool);

 private:
  struct Entry {
    Tensor source;
    PackedMatrix packed;
    size_t offset = 0;
  };

  int strip_rows_;
  std::deque<Entry> entries_;
  size_t bytes_ = 0;
  Region memory_;
};

}  // namespace culet::cpu
