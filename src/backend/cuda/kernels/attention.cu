// Attention through the page table. Within a run, pages are added in ascending order, and then the
// runs are. A task takes one run or all of a row's, and both give the same bits: so do a prompt's
// rows and a stream's, since a page that a row does not see leaves its sums as they are.
#include "backend/cuda/kernels/numbers.h"

namespace culet::cuda {
namespace {

constexpr float kNoScore = -1e30F;
constexpr int kQueryGroups = kTileQueries / 8;

// What two sums of exponentials are multiplied by, to add them.
struct Shares {
  float keep;
  float take;

  CULET_DEVICE float Add(float total, float next) const { return Fma(total, keep, next * take); }
};

struct Softmax {
  float largest = kNoScore;
  float total = 0;

  CULET_DEVICE Shares Add(const Softmax& next) {
    const float top = Max(largest, next.largest);
    const Shares shares = {Exp(largest - top), Exp(next.largest - top)};
    *this = {top, shares.Add(total, next.total)};
    return shares;
  }

  // Makes way for a page's scores, and returns the factor for the sums so far.
  CULET_DEVICE float Raise(float score) {
    const float top = Max(largest, score);
    const float factor = Exp(largest - top);
    largest = top;
    total *= factor;
    return factor;
  }
};

// One task on one cached head. Query i is head i % group of that head's, in row i / group.
class Tile {
 public:
  CULET_DEVICE Tile(const AttentionArguments& p, int index)
      : p_(p),
        task_((&At<AttentionTask>(p.step.start, p.list->tasks))[index / p.kv_heads]),
        kv_head_(index % p.kv_heads) {}

  CULET_DEVICE int queries() const { return task_.rows * p_.group; }
  CULET_DEVICE int first_page() const { return task_.first_page; }
  CULET_DEVICE int end_page() const { return task_.end_page; }
  CULET_DEVICE bool EndsRun(int page) const {
    return page + 1 == Least(EndOfRun(page, p_.kind == 0), task_.end_page);
  }

  // The positions that a query sees.
  CULET_DEVICE int Begin(int query) const { return PlaceOf(query).begin[p_.kind]; }
  CULET_DEVICE int End(int query) const { return PlaceOf(query).end[p_.kind]; }

  CULET_DEVICE float Query(int query, int column) const {
    const QueryColumn source = p_.columns[column];
    const long row = task_.first_row + query / p_.group;
    return p_.q[row * p_.q_stride + HeadOf(query) * p_.head_dim + source.channel] * source.factor;
  }

  CULET_DEVICE const char* Head(int page) const {
    const int id = At<int>(p_.step.start, task_.table + 4L * (page - task_.first_page));
    return p_.pages + id * p_.page_bytes + kv_head_ * p_.head_bytes;
  }

  CULET_DEVICE float* Sums(int query) const { return p_.sums + SumOf(query) * p_.head_dim; }
  CULET_DEVICE void WriteWeights(int query, const Softmax& softmax) const {
    Place<Float2>(p_.weights, 8 * SumOf(query)) = {{softmax.largest, softmax.total}};
  }

 private:
  CULET_DEVICE const RowPlace& PlaceOf(int query) const {
    return p_.step.rows[StepRowOf(p_.step, task_.first_row + query / p_.group)];
  }
  CULET_DEVICE int HeadOf(int query) const { return kv_head_ * p_.group + query % p_.group; }
  CULET_DEVICE long SumOf(int query) const {
    return (task_.first_sum + query / p_.group) * static_cast<long>(p_.kv_heads * p_.group) +
           HeadOf(query);
  }

  const AttentionArguments& p_;
  const AttentionTask task_;
  const int kv_head_;
};

CULET_DEVICE AttentionShared& Shared() { return Place<AttentionShared>(SharedBytes(), 0); }
CULET_DEVICE Word4* SharedQueries() {
  return &Place<Word4>(SharedBytes(), sizeof(AttentionShared));
}

// Of a band, positions 16 i + g and 16 i + g + 8 at channels 8 t to 8 t + 7.
struct Slab {
  Word4 upper;
  Word4 lower;
};

CULET_DEVICE Slab ReadSlab(const char* head, int band, int i) {
  const long at = 2L * band * kBandNumbers + 2 * i * kPlaneBytes + 16 * Lane();
  return {At<Word4>(head, at), At<Word4>(head, at + kPlaneBytes)};
}

CULET_DEVICE void StageQueries(const AttentionArguments& p, const Tile& tile, int groups) {
  const int per_query = 4 * p.scored_bands;
  for (int i = ThreadIndex(); i < 8 * groups * per_query; i += kAttentionThreads) {
    const int query = i / per_query;
    const int part = i % per_query;
    Eight v = {};
    if (query < tile.queries()) {
      CULET_UNROLL
      for (int j = 0; j < kThreadColumns; ++j) v.at[j] = tile.Query(query, 8 * part + j);
    }
    SharedQueries()[(part / 4 * kTileQueries + query) * 4 + part % 4] = AsHalves(v);
  }
}

// A warp takes 16 positions and every other band. Keys go straight to its registers.
CULET_DEVICE void ScorePage(const AttentionArguments& p, const char* head, int groups) {
  constexpr int kBatch = 4;
  float scores[kQueryGroups][4] = {};
  for (int first = Warp() / 4; first < p.scored_bands; first += 2 * kBatch) {
    Slab keys[kBatch];
    CULET_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const int band = Least(first + 2 * i, p.scored_bands - 1);
      keys[i] = ReadSlab(head, p.first_scored_band + band, Warp() % 4);
    }
    CULET_UNROLL
    for (int i = 0; i < kBatch * kQueryGroups; ++i) {
      const int band = first + i / kQueryGroups * 2;
      const int group = i % kQueryGroups;
      if (band >= p.scored_bands || group >= groups) continue;
      const Word4 q = SharedQueries()[(band * kTileQueries + 8 * group) * 4 + Lane()];
      const Word* upper = keys[i / kQueryGroups].upper.at;
      const Word* lower = keys[i / kQueryGroups].lower.at;
      HalfProduct(scores[group], {{upper[0], lower[0], upper[1], lower[1]}}, q.at[0], q.at[1]);
      HalfProduct(scores[group], {{upper[2], lower[2], upper[3], lower[3]}}, q.at[2], q.at[3]);
    }
  }
  CULET_UNROLL
  for (int i = 0; i < 4 * kQueryGroups; ++i) {
    const int query = i / 4 * 8 + Lane() % 4 * 2 + i % 2;
    Shared().scores[Warp() / 4][query][Warp() % 4 * 16 + Lane() / 4 + i % 4 / 2 * 8] =
        scores[i / 4][i % 4];
  }
}

// Eight threads take a query. `begin` and `end` count from the page's first position.
CULET_DEVICE void WeighPage(const Word4& flaws, int begin, int end, Softmax& run) {
  const int query = ThreadIndex() / 8;
  const int first = ThreadIndex() % 8 * 8;
  const Eight even = ReadEight(Shared().scores[0][query], first, 8);
  const Eight odd = ReadEight(Shared().scores[1][query], first, 8);
  Eight v;
  float largest = kNoScore;
  CULET_UNROLL
  for (int i = 0; i < 8; ++i) {
    const float score = even.at[i] + odd.at[i] + HalfToFloat(flaws.at[i / 2] >> i % 2 * 16);
    v.at[i] = first + i >= begin && first + i < end ? score : -kInfinity;
    largest = Max(largest, v.at[i]);
  }
  const float rescale = run.Raise(MaxOfLanes<8>(largest));
  CULET_UNROLL
  for (float& x : v.at) x = Exp(x - run.largest);
  const Word4 chances = AsHalves(v);
  float total = 0;
  CULET_UNROLL
  for (const Word pair : chances.at) total += HalfToFloat(pair) + HalfToFloat(pair >> 16);
  run.total += SumOfLanes<8>(total);
  Place<Word4>(Shared().chances[query], 2L * first) = chances;
  if (first == 0) Shared().rescale[query] = rescale;
}

// Adds a band of values to sums[group][half of the band]. Positions outside [begin, end) may never
// have been written, and a chance of 0 would not hide a NaN there.
template <int kGroups>
CULET_DEVICE void AddValues(const char* head, int band, int begin, int end, int first_group,
                            int groups, float (&sums)[kGroups][2][4]) {
  Slab slabs[4];
  CULET_UNROLL
  for (int i = 0; i < 4; ++i) slabs[i] = ReadSlab(head, band, i);
  CULET_UNROLL
  for (int i = 0; i < 8 * kGroups; ++i) {
    const int group = first_group + i / 8;
    if (group >= groups) continue;
    sums[i / 8][i / 4 % 2][i % 4] *= Shared().rescale[8 * group + Lane() % 4 * 2 + i % 2];
  }
  CULET_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (16 * i >= end || 16 * i + 16 <= begin) continue;
    const int slot = 16 * i + Lane() / 4;
    const Word4 upper = slot >= begin && slot < end ? slabs[i].upper : Word4{};
    const Word4 lower = slot + 8 >= begin && slot + 8 < end ? slabs[i].lower : Word4{};
    Word4 values[2];
    CULET_UNROLL
    for (int half = 0; half < 2; ++half) {
      values[half] = {{Transposed(upper.at[2 * half]), Transposed(upper.at[2 * half + 1]),
                       Transposed(lower.at[2 * half]), Transposed(lower.at[2 * half + 1])}};
    }
    CULET_UNROLL
    for (int j = 0; j < kGroups; ++j) {
      if (first_group + j >= groups) continue;
      const void* chances = Shared().chances[8 * (first_group + j) + Lane() / 4];
      const Word b0 = At<Word>(chances, 32 * i + Lane() % 4 * 4);
      const Word b1 = At<Word>(chances, 32 * i + Lane() % 4 * 4 + 16);
      HalfProduct(sums[j][0], values[0], b0, b1);
      HalfProduct(sums[j][1], values[1], b0, b1);
    }
  }
}

// Warps stand kAcross along the values' bands, with kBands each, and the rest along the queries.
template <int kAcross, int kBands>
CULET_DEVICE void AttendToTile(const AttentionArguments& p, const Tile& tile) {
  constexpr int kGroups = kQueryGroups * kAcross / 8;
  constexpr int kSums = kBands * kGroups * 8;
  const int groups = PartsOf(tile.queries(), 8);
  const int first_band = Warp() % kAcross;
  const int first_group = Warp() / kAcross * kGroups;
  const int own_query = ThreadIndex() / 8;
  const bool weighs = own_query / 8 < groups;
  const int own_begin = own_query < tile.queries() ? tile.Begin(own_query) : 0;
  const int own_end = own_query < tile.queries() ? tile.End(own_query) : 0;
  const int begin = tile.Begin(0);
  const int end = tile.End(tile.queries() - 1);
  const auto expect = [&](const char* head) {
    for (int at = 128 * ThreadIndex(); at < p.head_bytes; at += 128 * kAttentionThreads) {
      Prefetch(head + at);
    }
  };
  const auto query_of = [&](int i) {
    return 8 * (first_group + i / 8 % kGroups) + Lane() % 4 * 2 + i % 2;
  };
  const char* next = tile.Head(tile.first_page());
  expect(next);
  WaitForPrevious();  // All before this read only the step's block.
  StageQueries(p, tile, groups);
  SyncBlock();

  Softmax all;
  Softmax run;
  float totals[kSums] = {};
  float sums[kBands][kGroups][2][4] = {};
  for (int page = tile.first_page(); page < tile.end_page(); ++page) {
    const char* head = next;
    const int origin = page * kPageSlots;
    const bool ends_run = tile.EndsRun(page);
    if (page + 1 < tile.end_page()) expect(next = tile.Head(page + 1));
    ScorePage(p, head, groups);
    const auto flaws = At<Word4>(head, p.head_bytes - kFlawBytes + ThreadIndex() % 8 * 16);
    SyncBlock();
    if (weighs) WeighPage(flaws, own_begin - origin, own_end - origin, run);
    if (ends_run) {
      const Shares shares = all.Add(run);
      run = {};
      if (ThreadIndex() % 8 == 0) {
        Shared().keep[own_query] = shares.keep;
        Shared().take[own_query] = shares.take;
      }
    }
    SyncBlock();
    CULET_UNROLL
    for (int i = 0; i < kBands; ++i) {
      const int band = first_band + i * kAcross;
      if (band * kBandChannels >= p.head_dim || first_group >= groups) continue;
      AddValues(head, band, begin - origin, end - origin, first_group, groups, sums[i]);
    }
    if (!ends_run) continue;
    CULET_UNROLL
    for (int i = 0; i < kSums; ++i) {
      float& sum = sums[i / 8 / kGroups][i / 8 % kGroups][i / 4 % 2][i % 4];
      totals[i] =
          Shares{Shared().keep[query_of(i)], Shared().take[query_of(i)]}.Add(totals[i], sum);
      sum = 0;
    }
  }

  if (own_query < tile.queries() && ThreadIndex() % 8 == 0) tile.WriteWeights(own_query, all);
  CULET_UNROLL
  for (int i = 0; i < kSums; ++i) {
    // Transposing left channel 8 (g / 2) + 2 w + g % 2 in row g of word w.
    const int channel = (first_band + i / 8 / kGroups * kAcross) * kBandChannels + Lane() / 8 * 8 +
                        i % 8 / 2 * 2 + Lane() / 4 % 2;
    if (query_of(i) < tile.queries() && channel < p.head_dim) {
      tile.Sums(query_of(i))[channel] = totals[i];
    }
  }
}

// The grid does not depend on the number of tasks, so one recorded launch serves every depth.
template <int kAcross, int kBands>
CULET_DEVICE void Attend(const AttentionArguments& p) {
  LetNextStart();
  for (int index = BlockX(); index < p.list->count * p.kv_heads; index += GridX()) {
    AttendToTile<kAcross, kBands>(p, Tile(p, index));
  }
  WaitForPrevious();  // For a block with no task.
}

// In float32 throughout. `own` is the warp's shared memory: a page's chances, then the query.
CULET_DEVICE void AttendExactly(const AttentionArguments& p, const Tile& tile, int query,
                                float* own) {
  constexpr int kBands = kMaxHeadChannels / kBandChannels;
  const int columns = p.scored_bands * kBandChannels;
  for (int i = Lane(); i < columns; i += kWarpLanes) own[kPageSlots + i] = tile.Query(query, i);
  SyncWarp();
  Softmax all;
  Softmax run;
  float totals[kBands] = {};
  float sums[kBands] = {};
  for (int page = tile.first_page(); page < tile.end_page(); ++page) {
    const auto* head = reinterpret_cast<const float*>(tile.Head(page));
    const int seen = tile.Begin(query) - page * kPageSlots;
    const int begin = seen > 0 ? seen : 0;
    const int end = Least(tile.End(query) - page * kPageSlots, kPageSlots);
    const auto score_of = [&](int slot) {
      if (slot < begin || slot >= end) return -kInfinity;
      float score = 0;
      for (int band = 0; band < p.scored_bands; ++band) {
        const float* key =
            head + (p.first_scored_band + band) * kBandNumbers + slot * kBandChannels;
        const float* q = own + kPageSlots + band * kBandChannels;
        float part = 0;
        for (int i = 0; i < kBandChannels; ++i) part = Fma(key[i], q[i], part);
        score += part;
      }
      return score;
    };
    const float first = score_of(Lane());
    const float second = score_of(Lane() + kWarpLanes);
    const float rescale = run.Raise(MaxOfLanes(Max(first, second)));
    own[Lane()] = Exp(first - run.largest);
    own[Lane() + kWarpLanes] = Exp(second - run.largest);
    run.total += SumOfLanes(own[Lane()] + own[Lane() + kWarpLanes]);
    SyncWarp();
    CULET_UNROLL
    for (int band = 0; band < kBands; ++band) {
      if (band * kBandChannels >= p.head_dim) continue;
      sums[band] *= rescale;
      for (int slot = begin; slot < end; ++slot) {
        const float value = head[band * kBandNumbers + slot * kBandChannels + Lane()];
        sums[band] = Fma(own[slot], value, sums[band]);
      }
    }
    SyncWarp();
    if (!tile.EndsRun(page)) continue;
    const Shares shares = all.Add(run);
    run = {};
    CULET_UNROLL
    for (int band = 0; band < kBands; ++band) {
      totals[band] = shares.Add(totals[band], sums[band]);
      sums[band] = 0;
    }
  }
  if (Lane() == 0) tile.WriteWeights(query, all);
  CULET_UNROLL
  for (int band = 0; band < kBands; ++band) {
    const int channel = band * kBandChannels + Lane();
    if (channel < p.head_dim) tile.Sums(query)[channel] = totals[band];
  }
}

}  // namespace

// By the most channels that a head may have.
CULET_KERNEL(Attend64, AttentionArguments, kAttentionThreads, 2) { Attend<2, 1>(p); }
CULET_KERNEL(Attend128, AttentionArguments, kAttentionThreads, 1) { Attend<4, 1>(p); }
CULET_KERNEL(Attend256, AttentionArguments, kAttentionThreads, 1) { Attend<8, 1>(p); }
CULET_KERNEL(Attend512, AttentionArguments, kAttentionThreads, 1) { Attend<8, 2>(p); }

// A warp takes a query.
CULET_KERNEL(AttendInFloats, AttentionArguments, kAttentionThreads, 1) {
  LetNextStart();
  WaitForPrevious();
  float* own = reinterpret_cast<float*>(SharedBytes()) +
               Warp() * (kPageSlots + p.scored_bands * kBandChannels);
  for (int index = BlockX(); index < p.list->count * p.kv_heads; index += GridX()) {
    const Tile tile(p, index);
    for (int query = Warp(); query < tile.queries(); query += kAttentionThreads / kWarpLanes) {
      AttendExactly(p, tile, query, own);
    }
  }
}

// Adds up a row's partial sums, a thread for each column. The grid is [rows, padded width / 256].
CULET_KERNEL(FoldSums, AttentionArguments, kAttentionThreads, 2) {
  constexpr int kBatch = 16;  // Whose loads are under way together.
  LetNextStart();
  const SumList list = (&At<SumList>(p.step.start, p.list->sums))[BlockX()];
  WaitForPrevious();
  const int column = Least(BlockY() * kAttentionThreads + ThreadIndex(), p.out.width - 1);
  const int heads = p.kv_heads * p.group;
  Softmax all;
  float total = 0;
  for (int first = 0; first < list.count; first += kBatch) {
    Float2 weights[kBatch] = {};
    float sums[kBatch] = {};
    CULET_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (first + i >= list.count) continue;
      const long sum = list.first + (first + i) * list.stride;
      weights[i] = At<Float2>(p.weights, 8 * (sum * heads + column / p.head_dim));
      sums[i] = p.sums[sum * p.out.width + column];
    }
    CULET_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (first + i >= list.count) continue;
      total = all.Add({weights[i].at[0], weights[i].at[1]}).Add(total, sums[i]);
    }
  }
  auto* results = reinterpret_cast<float*>(SharedBytes());
  results[ThreadIndex()] = total / all.total;
  SyncBlock();
  if (Warp() != 0) return;
  const int own = Lane() * kThreadColumns;
  WriteForms(ReadEight(results, own, kThreadColumns), p.out, BlockX(),
             BlockY() * kAttentionThreads + own, /*writes=*/true);
}

}  // namespace culet::cuda
