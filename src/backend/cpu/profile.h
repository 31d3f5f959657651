#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/cpu/plan.h"
#include "backend/statistics.h"

namespace culet::cpu {

// Time and work, summed over the phases of each kind and shape.
class Profile {
 public:
  // `experts_used` counts only for a phase of experts.
  void Record(const Program& program, const Phase& phase, int rows, int experts_used,
              double seconds);

  // The slowest first.
  std::vector<ProfileEntry> Take();

 private:
  std::map<std::string, ProfileEntry> entries_;
};

}  // namespace culet::cpu
