#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/cpu/plan.h"
#include "backend/statistics.h"
#include "base/thread_pool.h"

namespace culet::cpu {

// What handing out a phase and waiting for its end is taken to cost on a large machine.
inline constexpr double kPhaseSeconds = 2e-6;

struct Replay {
  double seconds = 0;
  double serial_seconds = 0;  // Outside any task, or in a phase's only task.
};

// How phases that took `total_seconds` on one thread, with all between them, would run on `cores`.
// Each task goes to the first core that is free. The cores are taken not to compete for memory.
Replay ReplayTasks(const TaskTimes& phases, double total_seconds, int cores);

// Time and work, summed over the phases of each kind and shape.
class Profile {
 public:
  explicit Profile(int replay_cores) : replay_cores_(replay_cores) {}

  // For the thread pool to fill during a phase.
  TaskTimes& task_times() { return task_times_; }

  // `experts_used` counts only for a phase of experts.
  void Record(const Program& program, const CpuPhase& phase, const Step& step, int rows,
              int experts_used, double seconds);

  // The slowest first.
  std::vector<ProfileEntry> Take();

 private:
  int replay_cores_;
  TaskTimes task_times_;
  std::map<std::string, ProfileEntry> entries_;
};

}  // namespace culet::cpu
