// Attention of a step's rows over one another, cut into tasks. Keys and values are packed once,
// head by head; a task then takes kMutualQueries rows of one head through all of its blocks, so no
// more than a block's scores ever exist.
#pragma once

#include <cstddef>

#include "backend/cpu/kernel_table.h"
#include "base/thread_pool.h"

namespace culet::cpu {

class MutualAttentionRunner {
 public:
  // Fails for a head that the kernels cannot take.
  MutualAttentionRunner(const AttentionKernels& kernels, int width, int head_dim, int rows);

  size_t SharedScratchBytes() const { return block_bytes_ * blocks_ * heads_; }
  size_t ThreadScratchBytes() const;

  void Pack(RowSpan k, RowSpan v, std::byte* shared_scratch, ThreadPool& pool) const;
  // For any `count` of the rows.
  void Attend(RowSpan q, int count, RowSpan out, std::byte* shared_scratch, RowSpan thread_scratch,
              ThreadPool& pool) const;

 private:
  RowSpan Head(RowSpan rows, int first_row, int head) const;

  const AttentionKernels& kernels_;
  int heads_;
  int head_dim_;
  int rows_;
  int blocks_;  // Of each head.
  size_t block_bytes_;
};

}  // namespace culet::cpu
