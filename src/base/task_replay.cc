#include "base/task_replay.h"

#include <algorithm>

namespace culet {

Replay ReplayTasks(const TaskTimes& phases, double total_seconds, int cores) {
  double parallel = 0;
  double serial = total_seconds;
  for (const std::vector<double>& tasks : phases) {
    if (tasks.size() < 2) continue;
    std::vector<double> busy_until(cores);
    for (const double seconds : tasks) {
      *std::ranges::min_element(busy_until) += seconds;
      serial -= seconds;
    }
    parallel += std::ranges::max(busy_until) + kPhaseSeconds;
  }
  return {parallel + serial, serial};
}

}  // namespace culet
