// Shares the rows of a step among jobs, and writes them down for a back end.
#pragma once

#include <span>
#include <vector>

#include "backend/step.h"
#include "engine/schedule/job.h"
#include "engine/schedule/step_pacer.h"

namespace culet {

// What a step has room for, or what a job takes of that.
struct StepRoom {
  int rows = 0;
  int wanted = 0;
  double work = 0;  // Of prompt rows, as StepPacer counts it.

  StepRoom& operator-=(const StepRoom& taken);
};

// A job's part in a step: its next tokens, and perhaps guesses at those that follow.
struct StepShare {
  Job* job = nullptr;
  StepRoom size;  // Without the drafts.
  int drafts = 0;
  int first_wanted = 0;  // In Step::wanted.
};

struct StepPlan {
  std::vector<StepShare> shares;  // The oldest job's first.
  std::vector<Job*> long_blocks;  // Each is at a block that the whole step has no room for.
};

// `jobs` come oldest first, are no more than the step has rows, and have their media at hand.
//
// A job that lacks one token always gets its row. Of the rest the oldest has a right to half, so
// that it cannot starve; shorter prompts may take the other half, so that they need not wait.
StepPlan PlanStep(std::span<Job* const> jobs, StepRoom room, const StepPacer& pacer);

// Of the block at which the job stands.
StepShare BlockShare(Job& job, const StepPacer& pacer);

// Replaces the step's rows and questions. The jobs have their pages. Sets each share's
// `first_wanted`. Throws what a job's grammar throws.
void WriteStep(const ModelConfig& config, std::span<StepShare> shares, Step& step);

}  // namespace culet
