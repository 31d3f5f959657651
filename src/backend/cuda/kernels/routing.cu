// Chooses each row's experts, and gathers the rows that chose each.
#include "backend/cuda/kernels/numbers.h"

namespace culet::cuda {

// A block for each row, and a thread for each expert, which counts those that are better.
CULET_KERNEL(ChooseExperts, RouteArguments, kMaxExperts, 1) {
  auto& shared = Place<RouteShared>(SharedBytes(), 0);
  const int expert = ThreadIndex();
  const bool exists = expert < p.experts;
  LetNextStart();
  const float scale = exists ? p.expert_scales[expert] : 0;
  WaitForPrevious();
  const float score = exists ? p.scores[BlockX() * p.score_stride + expert] : 0;
  const Word own = OrderOf(score);
  shared.orders[expert] = own;
  // A score that is not finite, chosen or not, makes the row's weights NaN.
  const float flaw = SumOfLanes(score * 0);
  if (Lane() == 0) shared.flaws[Warp()] = flaw;
  SyncBlock();
  int rank = 0;
  CULET_UNROLL_BY(8)
  for (int other = 0; other < p.experts; ++other) {
    const Word theirs = shared.orders[other];
    rank += theirs > own || (theirs == own && other < expert) ? 1 : 0;
  }
  const bool is_chosen = exists && rank < p.active;
  if (is_chosen) shared.best[rank] = score;
  SyncBlock();
  if (!is_chosen) return;

  float total = 0;
  for (int warp = 0; warp < BlockThreads() / kWarpLanes; ++warp) total += shared.flaws[warp];
  for (int i = 0; i < p.active; ++i) total += Exp(shared.best[i] - shared.best[0]);
  const int slot = BlockX() * p.active + rank;
  p.chosen[slot] = expert;
  p.weights[slot] = Exp(score - shared.best[0]) / total * scale;
  if (p.rows > 1) return;
  p.groups[rank] = {expert, rank, 1};
  p.slots[rank] = rank;
  p.slots[p.active + rank] = 0;
}

// One block, for more than one row. Where a slot comes among its expert's is left to chance, since
// no result depends on that.
CULET_KERNEL(GroupByExpert, RouteArguments, kMaxExperts, 1) {
  int* counts = reinterpret_cast<int*>(SharedBytes());
  int* next_places = counts + p.experts;
  const int slots = p.rows * p.active;
  const int expert = ThreadIndex();
  LetNextStart();
  WaitForPrevious();
  if (expert < p.experts) counts[expert] = 0;
  for (int i = ThreadIndex(); i < p.max_groups; i += BlockThreads()) p.groups[i] = {};
  SyncBlock();
  for (int slot = ThreadIndex(); slot < slots; slot += BlockThreads()) {
    AtomicAdd(&counts[p.chosen[slot]], 1);
  }
  SyncBlock();
  if (expert < p.experts && counts[expert] > 0) {
    int first = 0;
    int group = 0;
    CULET_UNROLL_BY(8)
    for (int other = 0; other < expert; ++other) {
      first += counts[other];
      group += (counts[other] + p.group_rows - 1) >> __builtin_ctz(p.group_rows);
    }
    next_places[expert] = first;
    for (int done = 0; done < counts[expert]; done += p.group_rows) {
      p.groups[group++] = {expert, first + done, Least(counts[expert] - done, p.group_rows)};
    }
  }
  SyncBlock();
  for (int slot = ThreadIndex(); slot < slots; slot += BlockThreads()) {
    const int place = AtomicAdd(&next_places[p.chosen[slot]], 1);
    p.slots[place] = slot;
    p.slots[slots + place] = slot / p.active;
  }
}

}  // namespace culet::cuda
