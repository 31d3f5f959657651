// Answers questions about rows of logits. Sifting applies the masks and changes, and finds the
// highest logit of every slice. The best k of a row all lie in its best k slices, so ranking reads
// no more than those.
#include "backend/cuda/kernels/numbers.h"

namespace culet::cuda {
namespace {

using Key = unsigned long;  // A higher one is better: the logit, and then the lower index.

CULET_DEVICE Key KeyOf(float logit, int index) {
  return Key{OrderOf(logit)} << 32 | ~static_cast<Word>(index);
}
CULET_DEVICE int IndexOf(Key key) { return static_cast<int>(~static_cast<Word>(key)); }

CULET_DEVICE float Capped(float logit, float cap) {
  if (cap <= 0) return logit;
  const float x = logit / cap;
  if (Abs(x) < 0.2F) {  // Here the quotient below would lose digits.
    const float s = x * x;
    return logit * (1 - s * (1.0F / 3 - s * (2.0F / 15 - s * (17.0F / 315 - s * (62.0F / 2835)))));
  }
  const float shrunk = Exp(-2 * Abs(x));
  return __builtin_copysignf(cap * (1 - shrunk) / (1 + shrunk), logit);
}

CULET_DEVICE RankShared& Shared() { return Place<RankShared>(SharedBytes(), 0); }

// Sorts the keys in shared memory, and keeps the best `most`. Returns how many that leaves.
CULET_DEVICE int KeepBest(int count, int most) {
  Key* keys = Shared().keys;
  int size = 1;
  while (size < count) size *= 2;
  for (int i = count + ThreadIndex(); i < size; i += BlockThreads()) keys[i] = 0;
  if (ThreadIndex() == 0) Shared().count = Least(count, most);
  SyncBlock();
  for (int sorted = 2; sorted <= size; sorted *= 2) {
    for (int gap = sorted / 2; gap > 0; gap /= 2) {
      for (int i = ThreadIndex(); i < size / 2; i += BlockThreads()) {
        const int low = 2 * i - (i & (gap - 1));
        const Key a = keys[low];
        const Key b = keys[low + gap];
        if ((a < b) != ((low & sorted) == 0)) continue;
        keys[low] = b;
        keys[low + gap] = a;
      }
      SyncBlock();
    }
  }
  return Least(count, most);
}

// Leaves in shared memory the best `most` of key_of(0) to key_of(count - 1) that are above `bar`.
template <typename KeyAt>
CULET_DEVICE int Select(int count, int most, Key bar, const KeyAt& key_of) {
  constexpr int kEach = 4;
  const int round = kEach * BlockThreads();
  SyncBlock();
  if (ThreadIndex() == 0) Shared().count = 0;
  SyncBlock();
  int found = 0;
  for (int first = 0; first < count; first += round) {
    Key keys[kEach];
    CULET_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const int at = first + i * BlockThreads() + ThreadIndex();
      keys[i] = at < count ? key_of(at) : 0;
    }
    CULET_UNROLL
    for (const Key key : keys) {
      if (key > bar) Shared().keys[AtomicAdd(&Shared().count, 1)] = key;
    }
    SyncBlock();
    found = Shared().count;
    SyncBlock();
    if (found <= kEach * kRankThreads) continue;
    found = KeepBest(found, most);
    bar = Shared().keys[most - 1];
  }
  return KeepBest(found, most);
}

CULET_DEVICE int SelectOfRow(const float* values, const float* maxima, int width, int most) {
  Key bar = KeyOf(-kInfinity, 0);
  const int slices = Select(PartsOf(width, kSliceLogits), most, bar,
                            [&](int slice) { return KeyOf(maxima[slice], slice); });
  if (slices == most) bar = Shared().keys[most - 1] >> 32 << 32;
  for (int i = ThreadIndex(); i < slices; i += BlockThreads()) {
    Shared().slices[i] = IndexOf(Shared().keys[i]);
  }
  return Select(slices * kSliceLogits, most, bar, [&](int at) {
    const int id = Shared().slices[at / kSliceLogits] * kSliceLogits + at % kSliceLogits;
    return id < width ? KeyOf(values[id], id) : 0;
  });
}

// The sum of term(value, id) over a row, for the block's first thread.
template <typename Term>
CULET_DEVICE double SumOfRow(const float* values, int width, const Term& term) {
  double total = 0;
  for (int first = ThreadIndex() * 8; first < width; first += BlockThreads() * 8) {
    const Eight v = ReadEight(values, first, width - first);
    float sum = 0;
    CULET_UNROLL
    for (int i = 0; i < 8; ++i) sum += first + i < width ? term(v.at[i], first + i) : 0;
    total += sum;
  }
  SyncBlock();
  Shared().sums[ThreadIndex()] = total;
  for (int half = BlockThreads() / 2; half > 0; half /= 2) {
    SyncBlock();
    if (ThreadIndex() < half) Shared().sums[ThreadIndex()] += Shared().sums[ThreadIndex() + half];
  }
  return ThreadIndex() == 0 ? Shared().sums[0] : 0;
}

CULET_DEVICE float LargestOfSlice(const Eight& v, int count) {
  float largest = -kInfinity;
  CULET_UNROLL
  for (int i = 0; i < kThreadColumns; ++i) largest = i < count ? Max(largest, v.at[i]) : largest;
  return MaxOfLanes<kSliceLogits / kThreadColumns>(largest);
}

}  // namespace

// Tokens rank by their logits before the cap, unless some are changed after it.
CULET_KERNEL(Sift, LogitArguments, kSiftThreads, 2) {
  LetNextStart();
  WaitForPrevious();
  const Question question = p.questions[BlockX()];
  if (question.asked == 0) return;
  const int begin = BlockY() * kSiftedLogits;
  const int end = Least(begin + kSiftedLogits, p.width);
  const int first = begin + ThreadIndex() * kThreadColumns;
  const int count = p.width - first;
  float* choices = p.choices + BlockX() * p.stride;
  Eight logits = ReadEight(p.logits + BlockX() * p.stride, first, count);
  const Word allowed = question.allowed != 0 && count > 0
                           ? At<Word>(p.lists, question.allowed + first / 32 * 4) >> first % 32
                           : ~0U;
  Eight v;
  CULET_UNROLL
  for (int i = 0; i < kThreadColumns; ++i) {
    float& logit = logits.at[i];
    v.at[i] = question.change_count > 0 ? Capped(logit, question.softcap) : logit;
    if ((allowed >> i & 1) == 0) v.at[i] = -kInfinity;
    logit += logit * 0;  // An infinity becomes NaN, which the slice's maximum then is.
  }
  WriteEight(v, choices, first, count);
  SyncBlock();
  for (int i = ThreadIndex(); i < question.banned_count; i += kSiftThreads) {
    const int id = (&At<int>(p.lists, question.banned))[i];
    if (id >= begin && id < end) choices[id] = -kInfinity;
  }
  SyncBlock();
  for (int i = ThreadIndex(); i < question.change_count; i += kSiftThreads) {
    const Change& change = (&At<Change>(p.lists, question.changes))[i];
    if (change.id < begin || change.id >= end) continue;
    const float x = choices[change.id] + change.bias;
    choices[change.id] = (x > 0 ? x / change.repetition : x * change.repetition) - change.penalty;
  }
  SyncBlock();
  const float best_logit = LargestOfSlice(logits, count);
  const float best_choice = LargestOfSlice(ReadEight(choices, first, count), count);
  if (count <= 0 || first % kSliceLogits != 0) return;
  const int slices = PartsOf(p.width, kSliceLogits);
  p.maxima[2 * BlockX() * slices + first / kSliceLogits] = best_logit;
  p.maxima[(2 * BlockX() + 1) * slices + first / kSliceLogits] = best_choice;
}

// A block's size is a power of two.
CULET_KERNEL(Rank, LogitArguments, kRankThreads, 1) {
  LetNextStart();
  WaitForPrevious();
  const Question question = p.questions[BlockX()];
  if (question.asked == 0) return;
  const int slices = PartsOf(p.width, kSliceLogits);
  const float* logits = p.logits + BlockX() * p.stride;
  const float* choices = p.choices + BlockX() * p.stride;
  const float* maxima = p.maxima + 2 * BlockX() * slices;
  const float cap = question.softcap;
  Answer& answer = p.answers[BlockX()];
  const bool leads = ThreadIndex() == 0;

  if (leads) Shared().broken = 0;
  SyncBlock();
  for (int i = ThreadIndex(); i < slices; i += BlockThreads()) {
    if (!(maxima[i] < kInfinity)) AtomicAdd(&Shared().broken, 1);
  }
  SyncBlock();
  if (leads) {
    answer.finite = Shared().broken == 0 ? 1 : 0;
    answer.best_count = answer.top_count = 0;
    answer.rest = answer.total = 0;
    answer.scored = 0;
  }
  if (Shared().broken != 0) return;

  if (question.best > 0) {
    const auto final_logit = [&](float choice) {
      return question.change_count > 0 ? choice : Capped(choice, cap);
    };
    const int count = SelectOfRow(choices, maxima + slices, p.width, question.best);
    for (int i = ThreadIndex(); i < count; i += BlockThreads()) {
      const int id = IndexOf(Shared().keys[i]);
      answer.best[i] = {id, final_logit(choices[id]), Capped(logits[id], cap)};
    }
    if (leads) answer.best_count = count;
    if (question.temperature > 0 && count == question.best) {
      const Key last = Shared().keys[count - 1];
      const float highest = final_logit(choices[IndexOf(Shared().keys[0])]);
      const double rest = SumOfRow(choices, p.width, [&](float choice, int id) {
        if (KeyOf(choice, id) >= last || choice == -kInfinity) return 0.0F;
        return Exp(-Abs(final_logit(choice) - highest) / question.temperature);
      });
      if (leads) answer.rest = rest;
    }
  }

  if (question.scores == 0) return;
  const int count = SelectOfRow(logits, maxima, p.width, question.top > 0 ? question.top : 1);
  for (int i = ThreadIndex(); i < count; i += BlockThreads()) {
    const int id = IndexOf(Shared().keys[i]);
    answer.top[i] = {id, Capped(logits[id], cap), 0};
  }
  const float highest = Capped(logits[IndexOf(Shared().keys[0])], cap);
  const double total = SumOfRow(
      logits, p.width, [&](float logit, int) { return Exp(Capped(logit, cap) - highest); });
  if (!leads) return;
  answer.top_count = Least(count, question.top);
  answer.total = total;
  const bool has_scored = question.scored >= 0 && question.scored < p.width;
  answer.scored = has_scored ? Capped(logits[question.scored], cap) : 0;
}

}  // namespace culet::cuda
