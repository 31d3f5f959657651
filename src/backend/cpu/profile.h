#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/cpu/plan.h"
#include "backend/statistics.h"
#include "base/task_replay.h"

namespace culet::cpu {

// Time and work, summed over the phases of each kind and shape.
class Profile {
 public:
  explicit Profile(int replay_cores) : replay_cores_(replay_cores) {}

  // For the thread pool to fill during a phase.
  TaskTimes& task_times() { return task_times_; }

  // `experts_used` counts only for a phase of experts.
  void Record(const Program& program, const Phase& phase, const Step& step, int rows,
              int experts_used, double seconds);

  // The slowest first.
  std::vector<ProfileEntry> Take();

 private:
  int replay_cores_;
  TaskTimes task_times_;
  std::map<std::string, ProfileEntry> entries_;
};

}  // namespace culet::cpu
