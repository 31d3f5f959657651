#include "backend/cpu/mutual_attention.h"

#include <algorithm>

#include "backend/cpu/rows.h"
#include "base/error.h"

namespace culet::cpu {

MutualAttentionRunner::MutualAttentionRunner(const AttentionKernels& kernels, int width,
                                             int head_dim, int rows)
    : kernels_(kernels),
      heads_(width / head_dim),
      head_dim_(head_dim),
      rows_(rows),
      blocks_(DivideUp(rows, kBlockKeys)),
      block_bytes_(sizeof(KeyBlock) +
                   RoundUp(size_t{2} * kBlockKeys * head_dim * 4 / kernels.numbers_per_word, 64)) {
  if (head_dim > kMaxHeadDim) {
    Fail("attention heads have {} channels, but the CPU kernels take at most {}", head_dim,
         kMaxHeadDim);
  }
}

size_t MutualAttentionRunner::ThreadScratchBytes() const {
  return sizeof(float) * kMutualQueries * (2 * head_dim_ + 3);
}

RowSpan MutualAttentionRunner::Head(RowSpan rows, int first_row, int head) const {
  return {RowAt<std::byte>(rows, first_row) + sizeof(float) * head * head_dim_, rows.stride};
}

void MutualAttentionRunner::Pack(RowSpan k, RowSpan v, std::byte* shared_scratch,
                                 ThreadPool& pool) const {
  pool.Run(blocks_ * heads_, [&](int task, int /*thread*/) {
    const int block = task / heads_;
    const int head = task % heads_;
    const int first = block * kBlockKeys;
    kernels_.pack_keys(Head(k, first, head), Head(v, first, head),
                       std::min(kBlockKeys, rows_ - first), head_dim_,
                       RowAt<KeyBlock>({shared_scratch, block_bytes_}, head * blocks_ + block));
  });
}

// A thread's tasks run through one head before the next, whose blocks thus stay in its cache.
void MutualAttentionRunner::Attend(RowSpan q, int count, RowSpan out, std::byte* shared_scratch,
                                   RowSpan thread_scratch, ThreadPool& pool) const {
  const int tiles = DivideUp(count, kMutualQueries);
  pool.Run(heads_ * tiles, [&](int task, int thread) {
    const int head = task / tiles;
    const int first = task % tiles * kMutualQueries;
    kernels_.attend_blocks(Head(q, first, head), std::min(kMutualQueries, count - first), head_dim_,
                           RowsFrom(RowSpan{shared_scratch, block_bytes_}, head * blocks_), blocks_,
                           Head(out, first, head), RowAt<std::byte>(thread_scratch, thread));
  });
}

}  // namespace culet::cpu
