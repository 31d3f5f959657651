// What lies between two passes of a drafter, so that a round of guesses never leaves the GPU.
#include "backend/cuda/kernels/unpack.h"

namespace culet::cuda {
namespace {

// Damaged weights may leave no best cluster or token. Any is then as good a guess as another.
CULET_DEVICE int IdAt(const Answer& answer, int rank) {
  return rank < answer.best_count ? answer.best[rank].id : 0;
}

CULET_DEVICE int TokenOf(const DraftArguments& p, int candidate) {
  if (p.cluster_tokens == nullptr) return candidate;
  const int cluster = IdAt(p.clusters[BlockX()], candidate / p.cluster_size);
  return p.cluster_tokens[cluster * p.cluster_size + candidate % p.cluster_size];
}

}  // namespace

// The grid is [rows, candidates / the warps of a block].
CULET_KERNEL(ScoreClusters, DraftArguments, kDraftThreads, 2) {
  LetNextStart();
  WaitForPrevious();
  const int candidate = BlockY() * (kDraftThreads / kWarpLanes) + Warp();
  if (candidate >= p.candidates) return;
  const int token = TokenOf(p, candidate);
  float sum = 0;
  for (int at = Lane() * kThreadColumns; at < p.head.cols; at += kWarpLanes * kThreadColumns) {
    const Eight weights = ReadEightWeights(p.head, token, at, p.head.cols - at);
    const Eight x = ReadEight(p.head_input + BlockX() * p.head_input_stride, at, p.head.cols - at);
    CULET_UNROLL
    for (int i = 0; i < kThreadColumns; ++i) sum = Fma(weights.at[i], x.at[i], sum);
  }
  sum = SumOfLanes(sum);
  if (Lane() == 0) p.logits[BlockX() * FloatStride(p.candidates) + candidate] = sum;
}

CULET_KERNEL(FeedGuess, DraftArguments, kDraftThreads, 2) {
  LetNextStart();
  WaitForPrevious();
  const int token = TokenOf(p, IdAt(p.answers[BlockX()], 0));
  const int width = p.embedding.cols;
  float* input = p.input + BlockX() * FloatStride(2 * width);
  for (int at = ThreadIndex() * kThreadColumns; at < width; at += kDraftThreads * kThreadColumns) {
    Eight embedding = ReadEightWeights(p.embedding, token, at, width - at);
    CULET_UNROLL
    for (float& x : embedding.at) x *= p.embedding_scale;
    WriteEight(embedding, input, at, width - at);
    WriteEight(ReadEight(p.hidden + BlockX() * p.hidden_stride, at, width - at), input, width + at,
               width - at);
  }
  Guesses& guesses = p.guesses[BlockX()];
  if (ThreadIndex() == 0) guesses.tokens[guesses.count++] = token;
}

}  // namespace culet::cuda
