// Says how much of their prompts requests may add to a step that others wait for.
//
// Work is counted in prompt rows at position 0. The config says how much dearer other rows are, and
// measured steps say how much work fits in the time.
#pragma once

#include <chrono>

#include "checkpoint/model_config.h"

namespace culet {

// With one slice of side work and one wait for the disk between steps, a stream waits under a
// second for each token.
inline constexpr double kPacedStepSeconds = 0.5;
inline constexpr double kSideWorkSeconds = 0.25;
inline constexpr std::chrono::milliseconds kDiskWait{100};

class StepPacer {
 public:
  explicit StepPacer(const ModelConfig& config);

  double RowWork(int position, bool wants_logits) const;
  double allowance() const { return allowance_; }
  // Of any step with prompt rows, paced or not. The time is that of the whole step.
  void Record(double work, double seconds);

 private:
  // Less would spend most of a step on reading the weights, however slow the machine.
  static constexpr double kLeastAllowance = 16;

  struct MultiplyAdds {
    double fixed = 0;
    double by_position = 0;
  };

  MultiplyAdds plain_;   // Of a row that stops before the KV-shared layers.
  MultiplyAdds wanted_;  // Of one that goes on to the head.
  double allowance_ = kLeastAllowance;
};

}  // namespace culet
