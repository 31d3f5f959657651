// Chooses each row's experts, and gathers the rows that chose each.
#include "backend/cuda/kernels/numbers.h"

namespace culet::cuda {
namespace {

// A score that is not finite, chosen or not, makes the row's weights NaN.
CULET_DEVICE float WeightOf(const RouteArguments& p, int slot) {
  const float* scores = p.scores + slot / p.active * p.score_stride;
  const int* chosen = p.chosen + slot / p.active * p.active;
  float total = 0;
  for (int expert = 0; expert < p.experts; ++expert) total += scores[expert] * 0;
  for (int rank = 0; rank < p.active; ++rank) {
    total += Exp(scores[chosen[rank]] - scores[chosen[0]]);
  }
  const int expert = p.chosen[slot];
  return Exp(scores[expert] - scores[chosen[0]]) / total * p.expert_scales[expert];
}

}  // namespace

// Where a slot comes among its expert's is left to chance, since no result depends on that.
CULET_KERNEL(Route, RouteArguments, kRouteThreads, 1) {
  int* counts = reinterpret_cast<int*>(SharedBytes());
  int* next_places = counts + p.experts;
  const int slots = p.rows * p.active;
  LetNextStart();
  WaitForPrevious();
  for (int i = ThreadIndex(); i < p.experts; i += BlockThreads()) counts[i] = 0;
  for (int i = ThreadIndex(); i < p.max_groups; i += BlockThreads()) p.groups[i] = {};
  SyncBlock();

  for (int i = ThreadIndex(); i < p.rows * p.experts; i += BlockThreads()) {
    const float* scores = p.scores + i / p.experts * p.score_stride;
    const int expert = i % p.experts;
    const Word own = OrderOf(scores[expert]);
    int rank = 0;
    for (int other = 0; other < p.experts; ++other) {
      const Word theirs = OrderOf(scores[other]);
      rank += theirs > own || (theirs == own && other < expert) ? 1 : 0;
    }
    if (rank >= p.active) continue;
    p.chosen[i / p.experts * p.active + rank] = expert;
    AtomicAdd(&counts[expert], 1);
  }
  SyncBlock();

  for (int expert = ThreadIndex(); expert < p.experts; expert += BlockThreads()) {
    int first = 0;
    int group = 0;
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
    p.weights[slot] = WeightOf(p, slot);
  }
}

}  // namespace culet::cuda
