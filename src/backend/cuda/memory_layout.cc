#include "backend/cuda/memory_layout.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace culet::cuda {
namespace {

constexpr size_t kAlignment = 256;
// Enough for 8 rows to give every run of the longest context a task, or for 64 at 5,000 tokens.
constexpr int kMostSpareSums = 2560;
constexpr int kMostChanges = 16384;

// Returns where `bytes` go after `end`, and moves that on.
size_t Append(size_t& end, size_t bytes) { return std::exchange(end, end + RoundUp(bytes, 16)); }

int SpareSums(const LaunchPlan& plan, const SharedTasks& sight, const BackendOptions& options,
              int rows) {
  if (!options.split_attention || plan.is_mutual) return 0;
  const bool sliding = sight.kind == KvKind::kSliding;
  // A window cuts a run at either end, and a tile's rows see a little more than one of them.
  const int positions = sliding && options.window > 0
                            ? std::min(options.max_positions, options.window + 4 * kPageSlots)
                            : options.max_positions;
  int runs = 0;
  for (int page = 0; page * kPageSlots < positions; page = EndOfRun(page, sliding)) ++runs;
  return static_cast<int>(std::min<int64_t>(int64_t{runs} * rows, kMostSpareSums));
}

}  // namespace

void BlockLayout::Set(const LaunchPlan& plan, const LaunchShape& shape) {
  heap = 0;
  Append(heap, shape.rows * sizeof(RowPlace));
  wanted = Append(heap, shape.wanted * sizeof(int));
  lists = Append(heap, plan.sights.size() * sizeof(TaskList));
  questions = Append(heap, plan.ranking ? sizeof(Question) * 2 * shape.wanted : 0);
  guesses = Append(heap, plan.drafting ? shape.wanted * sizeof(Guesses) : 0);
  given.resize(plan.buffers.size());
  for (const int i : plan.given) {
    const Buffer& buffer = plan.buffers[i];
    given[i] = Append(heap, buffer.row_bytes * shape.RowsOf(buffer.rows));
  }
}

size_t QuestionListBytes(int width) {
  // Each of the three lists begins on a multiple of 16.
  return width / 8 + std::min(width, kMostChanges) * (sizeof(Change) + sizeof(int)) + 64;
}

ScratchLayout::ScratchLayout(const Program& program, const LaunchPlan& plan,
                             const BackendOptions& options, StepSize size) {
  if (size.rows == 0) return;
  const LaunchShape largest = {size.rows, size.wanted};
  BlockLayout block;
  block.Set(plan, largest);
  block_bytes = block.heap + sizeof(float) * size.rows * FloatStride(plan.soft_token_width);
  const size_t pages = DivideUp(plan.is_mutual ? size.rows : options.max_positions, kPageSlots);
  for (const SharedTasks& sight : plan.sights) {
    const int rows = largest.RowsOf(sight.rows);
    spare_sums.push_back(SpareSums(plan, sight, options, rows));
    Append(block_bytes, rows * sizeof(SumList));
    Append(block_bytes, (rows + spare_sums.back()) * sizeof(AttentionTask));
    Append(block_bytes, size.sequences * RoundUp(pages * sizeof(PageId), 16));
  }
  if (plan.ranking) {
    // Every row may have a mask, and one the longest lists. Others are asked after the step.
    const int width = program.shape(program.outputs[0]).width;
    question_bytes = QuestionListBytes(width) + size.wanted * RoundUp<size_t>(width / 8 + 256, 16);
    block_bytes += question_bytes;
  }
  block_bytes = RoundUp(block_bytes, kAlignment);

  Arena arena;
  offsets.resize(plan.buffers.size());
  for (size_t i = 0; i < offsets.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.given != nullptr) continue;
    const int rows = largest.RowsOf(buffer.rows) +
                     (buffer.sums_of != kNone ? spare_sums[buffer.sums_of] : buffer.spare_rows);
    arena.Add(buffer.life, RoundUp(buffer.row_bytes * rows, kAlignment), offsets[i]);
  }
  bytes = block_bytes + arena.Place();
  for (size_t& offset : offsets) offset += block_bytes;

  Append(result_bytes, plan.ranking ? (size.wanted + 1) * sizeof(Answer) : 0);
  guesses = Append(result_bytes, plan.drafting ? size.wanted * sizeof(Guesses) : 0);
  for (const Value output : program.outputs) {
    const PlannedValue& value = plan.values[output.id];
    const size_t all = sizeof(float) * value.stride * largest.RowsOf(value.rows);
    outputs.push_back(Append(plan.ranking && outputs.empty() ? logit_bytes : result_bytes, all));
  }
}

}  // namespace culet::cuda
