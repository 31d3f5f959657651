// Where a plan's buffers lie in the scratch memory, and what a step's block holds where.
#pragma once

#include <cstddef>
#include <vector>

#include "backend/backend.h"
#include "backend/cuda/plan.h"

namespace culet::cuda {

// All that a step's launches depend on.
struct LaunchShape {
  int rows = 0;
  int wanted = 0;
  bool asks = false;  // Some row has a question.

  int RowsOf(RowSet set) const { return set == RowSet::kAll ? rows : wanted; }
  auto operator<=>(const LaunchShape&) const = default;
};

// The block is what the host sends with each step: the rows' places at offset 0, then these.
struct BlockLayout {
  void Set(const LaunchPlan& plan, const LaunchShape& shape);

  size_t wanted = 0;
  size_t lists = 0;      // A TaskList for each Sight.
  size_t questions = 0;  // For each wanted row, and as many again for a centroid head.
  size_t guesses = 0;
  std::vector<size_t> given;  // By buffer.
  // From here on its contents vary: soft tokens, page ids, tasks, and the questions' lists.
  size_t heap = 0;
};

// The most bytes of lists that one question about `width` logits may have on the GPU.
size_t QuestionListBytes(int width);

// For steps of up to one size. The block comes first, and then the buffers.
struct ScratchLayout {
  ScratchLayout() = default;
  ScratchLayout(const Program& program, const LaunchPlan& plan, const BackendOptions& options,
                StepSize size);

  size_t block_bytes = 0;
  size_t question_bytes = 0;    // Of the block, for all questions' lists.
  std::vector<int> spare_sums;  // By Sight: partial sums beyond one for each row.
  std::vector<size_t> offsets;  // By buffer; those that are not given.
  size_t bytes = 0;

  // In the host's memory, where results arrive: the answers and a spare one, the guesses, and the
  // outputs other than logits that stay on the GPU.
  size_t guesses = 0;
  std::vector<size_t> outputs;
  size_t result_bytes = 0;
  size_t logit_bytes = 0;  // For those logits, if they are fetched all the same.
};

}  // namespace culet::cuda
