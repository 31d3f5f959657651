// How measured tasks would run on more cores than the machine has.
#pragma once

#include <vector>

namespace culet {

// Seconds, by phase and then by task.
using TaskTimes = std::vector<std::vector<double>>;

// What handing out a phase and waiting for its end is taken to cost on a large machine.
inline constexpr double kPhaseSeconds = 2e-6;

struct Replay {
  double seconds = 0;
  double serial_seconds = 0;  // Outside any task, or in a phase's only task.
};

// `total_seconds` is how long the phases, and all between them, took on one thread. Each task goes
// to the first core that is free. The cores are taken not to compete for memory.
Replay ReplayTasks(const TaskTimes& phases, double total_seconds, int cores);

}  // namespace culet
