#pragma once

#include <map>
#include <vector>

#include "backend/cpu/kv_pages.h"
#include "backend/cpu/plan.h"

namespace culet::cpu {

// What every task of a row phase reads.
struct RowContext {
  const Program& program;
  const BufferPlaces& placement;
  const KernelTable& kernels;
  const AttentionKernels& attention;
  const KvPages& pages;
  const std::map<Rope, std::vector<double>>& frequencies;
  const Step& step;
  std::byte* shared;  // Of Placement::shared_bytes.
};

// Takes one row, which is step.rows[step_row], through a phase. `own` has Placement::thread_bytes.
void RunRowTask(const RowContext& context, const RowPhase& phase, int row, int step_row,
                std::byte* own);

}  // namespace culet::cpu
