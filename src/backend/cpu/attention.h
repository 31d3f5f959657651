// Paged attention, cut into tasks.
//
// Pages fold in ascending order within spans that are fixed by position, and spans fold in
// ascending order. The tiled route gives a task every span of a few rows. The split route, for
// decode, gives a task one span of one row and folds afterwards. The arithmetic is the same, and
// either reads a cached head once for all the query heads that share it.
#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/kv_pages.h"
#include "backend/cpu/rows.h"
#include "base/thread_pool.h"

namespace culet::cpu {

class AttentionRunner {
 public:
  AttentionRunner(const KernelTable& kernels, const KvPages& pages, const BackendOptions& options);

  static const AttentionKernels& KernelsOf(const KernelTable& kernels, Precision precision) {
    return precision == Precision::kExact ? kernels.exact_attention : kernels.fast_attention;
  }

  size_t ThreadScratchBytes(Kv kv) const;
  size_t SharedScratchBytes(Kv kv, int query_heads) const;

  struct Call {
    const Step& step;
    std::span<const int> rows;  // Row i of `q` and `out` is step.rows[rows[i]].
    Kv kv;
    int query_heads;
    float scale;
    RowSpan q;
    RowSpan out;
    std::byte* shared_scratch;
    RowSpan thread_scratch;
  };
  void Run(const Call& call, ThreadPool& pool);

  const AttentionCounters& counters() const { return counters_; }

 private:
  // Some rows of one sequence, times some query heads of one KV head.
  struct Tile {
    int first_row = 0;
    int rows = 0;
    int first_head = 0;
    int heads = 0;
    int first_span = 0;
    int spans = 0;
    int first_task = 0;  // On the split route; also where its sums lie, in tiles' worth.

    int queries() const { return rows * heads; }
  };
  class Worker;

  void CutIntoTiles(const Call& call, int max_rows);
  bool ChooseSplit(const Call& call);
  void RunSplit(const Call& call, ThreadPool& pool);

  const KernelTable& kernels_;
  const AttentionKernels& attention_;
  const KvPages& pages_;
  bool split_enabled_;
  int max_positions_;
  int cores_;
  AttentionCounters counters_;
  std::vector<Tile> tiles_;
};

}  // namespace culet::cpu
