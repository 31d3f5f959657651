#include "backend/cpu/attention.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/log.h"

namespace culet::cpu {
namespace {

// Part of the arithmetic: changing these changes the logits' last bits.
constexpr PerKind<int> kSpanPages = {.sliding = 2, .global = 8};

constexpr size_t kMinSplitBytes = size_t{4} << 20;

int SpanPositions(KvKind kind) { return kSpanPages[kind] * kPagePositions; }

size_t SumBytes(const HeadLayout& layout) {
  return sizeof(PartialSum) + layout.value_lanes * sizeof(float);
}

}  // namespace

// One thread's work on one tile.
class AttentionRunner::Worker {
 public:
  Worker(const AttentionRunner& runner, const Call& call, const Tile& tile, int thread)
      : runner_(runner),
        call_(call),
        tile_(tile),
        layer_(runner.pages_.layer(call.kv)),
        kind_(layer_.shape.kind),
        stride_(SumBytes(layer_.layout)),
        queries_(RowAt<Query>(call.thread_scratch, thread)),
        totals_{reinterpret_cast<std::byte*>(queries_ + kMaxQueries), stride_} {}

  void RunWhole() {
    const RowSpan sums = RowsFrom(totals_, kMaxQueries);
    PrepareQueries();
    Clear(totals_);
    for (int span = 0; span < tile_.spans; ++span) {
      SumSpan(span, sums);
      Fold(sums);
    }
    for (int i = 0; i < tile_.queries(); ++i) WriteOutput(RowAt<PartialSum>(totals_, i), i);
  }

  void RunSpan(int span) {
    PrepareQueries();
    SumSpan(span, SharedSums(span));
  }

  // `head` counts within the tile, which has one row.
  void FoldSpans(int head) {
    auto* total = RowAt<PartialSum>(totals_, 0);
    Clear(total);
    for (int span = 0; span < tile_.spans; ++span) {
      runner_.kernels_.fold(RowAt<PartialSum>(SharedSums(span), head), layer_.layout.value_lanes,
                            total);
    }
    WriteOutput(total, head);
  }

 private:
  const StepRow& RowOf(int query) const {
    return call_.step.rows[call_.rows[tile_.first_row + query / tile_.heads]];
  }

  float* HeadOf(RowSpan rows, int query) const {
    return RowAt(rows, tile_.first_row + query / tile_.heads) +
           (tile_.first_head + query % tile_.heads) * layer_.shape.head_dim;
  }

  RowSpan SharedSums(int span) const {
    return RowsFrom(RowSpan{call_.shared_scratch, stride_},
                    (tile_.first_task + span) * tile_.heads);
  }

  void PrepareQueries() {
    for (int i = 0; i < tile_.queries(); ++i) {
      runner_.attention_.prepare_query(layer_.layout, HeadOf(call_.q, i), call_.scale, queries_[i]);
      queries_[i].begin = RowOf(i).visible[kind_].begin;
      queries_[i].end = RowOf(i).visible[kind_].end;
    }
  }

  void Clear(PartialSum* sum) const {
    std::memset(sum, 0, stride_);
    sum->max_score = -std::numeric_limits<float>::infinity();
  }

  void Clear(RowSpan sums) const {
    for (int i = 0; i < tile_.queries(); ++i) Clear(RowAt<PartialSum>(sums, i));
  }

  void SumSpan(int span, RowSpan sums) {
    Clear(sums);
    const PageTable table = call_.step.page_tables[RowOf(0).sequence][kind_];
    const int kv_head = tile_.first_head / (call_.query_heads / layer_.shape.heads);
    const int seen_end = DivideUp(queries_[tile_.queries() - 1].end, kPagePositions);
    const int span_begin = (tile_.first_span + span) * kSpanPages[kind_];
    const int begin = std::max(span_begin, queries_[0].begin / kPagePositions);
    const int end = std::min(span_begin + kSpanPages[kind_], seen_end);
    const auto head = [&](int page) {
      return page < seen_end ? runner_.pages_.Head(layer_, table[page], kv_head) : nullptr;
    };
    for (int page = begin; page < end; ++page) {
      runner_.attention_.attend_page(layer_.layout, head(page), head(page + 1),
                                     page * kPagePositions, queries_, tile_.queries(), sums,
                                     RowAt<std::byte>(totals_, 2 * kMaxQueries));
    }
  }

  void Fold(RowSpan sums) {
    for (int i = 0; i < tile_.queries(); ++i) {
      runner_.kernels_.fold(RowAt<PartialSum>(sums, i), layer_.layout.value_lanes,
                            RowAt<PartialSum>(totals_, i));
    }
  }

  void WriteOutput(const PartialSum* total, int query) {
    float* out = HeadOf(call_.out, query);
    runner_.kernels_.divide(total, layer_.shape.head_dim, out);
    if (layer_.layout.mixed) runner_.kernels_.mix(out, layer_.shape.head_dim, out);
  }

  const AttentionRunner& runner_;
  const Call& call_;
  const Tile& tile_;
  const KvPages::Layer& layer_;
  KvKind kind_;
  size_t stride_;
  Query* queries_;  // Row by row, head by head.
  RowSpan totals_;
};

AttentionRunner::AttentionRunner(const KernelTable& kernels, const KvPages& pages,
                                 const BackendOptions& options)
    : kernels_(kernels),
      attention_(KernelsOf(kernels, options.precision)),
      pages_(pages),
      split_enabled_(options.split_attention),
      max_positions_(options.max_positions),
      cores_(std::max(options.threads, options.replay_cores)) {}

// Queries, their totals, their sums over one span, and a head's whole words.
size_t AttentionRunner::ThreadScratchBytes(Kv kv) const {
  const HeadLayout& layout = pages_.layer(kv).layout;
  return kMaxQueries * (sizeof(Query) + 2 * SumBytes(layout)) + layout.scratch_bytes;
}

// Holds the sums of one row at the longest context; a batch that needs more goes in rounds.
size_t AttentionRunner::SharedScratchBytes(Kv kv, int query_heads) const {
  if (!split_enabled_) return 0;
  const KvPages::Layer& layer = pages_.layer(kv);
  if (layer.shape.kind == KvKind::kSliding) return kMinSplitBytes;
  const size_t spans = DivideUp(max_positions_, SpanPositions(layer.shape.kind));
  return std::max(kMinSplitBytes, spans * query_heads * SumBytes(layer.layout));
}

void AttentionRunner::CutIntoTiles(const Call& call, int max_rows) {
  const KvShape& shape = pages_.layer(call.kv).shape;
  const int group = call.query_heads / shape.heads;
  const auto row_at = [&](int row) -> const StepRow& { return call.step.rows[call.rows[row]]; };
  const int count = static_cast<int>(call.rows.size());
  tiles_.clear();
  for (int head = 0, heads = 0; head < call.query_heads; head += heads) {
    heads = std::min(group - head % group, kMaxQueries);
    for (int first = 0, rows = 0; first < count; first += rows) {
      const int most = std::min({max_rows, kMaxQueries / heads, count - first});
      rows = 1;
      while (rows < most && row_at(first + rows).sequence == row_at(first).sequence) ++rows;
      const int positions = SpanPositions(shape.kind);
      const int first_span = row_at(first).visible[shape.kind].begin / positions;
      const int end_span = DivideUp(row_at(first + rows - 1).visible[shape.kind].end, positions);
      tiles_.push_back({first, rows, head, heads, first_span, end_span - first_span});
    }
  }
}

bool AttentionRunner::ChooseSplit(const Call& call) {
  if (!split_enabled_ || !call.step.IsDecode()) return false;
  const KvPages::Layer& layer = pages_.layer(call.kv);
  const int group = call.query_heads / layer.shape.heads;
  const size_t capacity = SharedScratchBytes(call.kv, call.query_heads);
  const auto overflows = [&](const Tile& tile) {
    return SumBytes(layer.layout) * tile.spans * tile.heads > capacity;
  };
  CutIntoTiles(call, 1);
  if (group > kMaxQueries) {
    counters_.fallback_reason = "too many query heads share a KV head";
  } else if (std::ranges::any_of(tiles_, overflows)) {
    counters_.fallback_reason = "the sliding window is too long";
  } else {
    ++counters_.split_dispatches;
    return true;
  }
  if (counters_.split_fallbacks++ == 0) {
    Warn("attention cannot be split across threads, so decoding is slower: {}",
         counters_.fallback_reason);
  }
  return false;
}

void AttentionRunner::RunSplit(const Call& call, ThreadPool& pool) {
  const int heads = tiles_.front().heads;
  const auto max_tasks = static_cast<int>(SharedScratchBytes(call.kv, call.query_heads) /
                                          (heads * SumBytes(pages_.layer(call.kv).layout)));
  for (std::span<Tile> left = tiles_; !left.empty();) {
    size_t count = 0;
    int tasks = 0;
    for (; count < left.size() && tasks + left[count].spans <= max_tasks; ++count) {
      left[count].first_task = tasks;
      tasks += left[count].spans;
    }
    const std::span<Tile> round = left.first(count);
    pool.Run(tasks, [&](int task, int thread) {
      const Tile& tile = *(std::ranges::upper_bound(round, task, {}, &Tile::first_task) - 1);
      Worker(*this, call, tile, thread).RunSpan(task - tile.first_task);
    });
    pool.Run(static_cast<int>(count) * heads, [&](int task, int thread) {
      Worker(*this, call, round[task / heads], thread).FoldSpans(task % heads);
    });
    left = left.subspan(count);
  }
}

void AttentionRunner::Run(const Call& call, ThreadPool& pool) {
  if (ChooseSplit(call)) return RunSplit(call, pool);
  // Fewer rows to a tile while that leaves threads without one.
  const int kv_heads = pages_.layer(call.kv).shape.heads;
  CutIntoTiles(call, DivideUp(static_cast<int>(call.rows.size()) * kv_heads, cores_));
  pool.Run(static_cast<int>(tiles_.size()),
           [&](int task, int thread) { Worker(*this, call, tiles_[task], thread).RunWhole(); });
}

}  // namespace culet::cpu
