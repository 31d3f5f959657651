// Works out a step's shape, and fills in its block of inputs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/device/step_shape.h"
#include "backend/step.h"
#include "base/thread_pool.h"

namespace culet::device {

// What bounds the scratch of one Sight, and so makes a step take several.
struct SightLimits {
  int64_t cells = 0;     // sequences * height * positions
  int64_t gathered = 0;  // sequences * positions, for more than one sequence. 0: none are copied.
};

// Lengths are padded to few sizes, so that a stream keeps its graph for hundreds of steps. All are
// multiples of 256, without which CUDA has no fused attention for heads of 512.
int PaddedPositions(int positions);

class StepInputs {
 public:
  // The program must outlive this, and stay where it is.
  StepInputs(const Program& program, PerKind<SightLimits> limits, bool exact);

  bool attends() const {
    return attends_[0].sliding || attends_[0].global || attends_[1].sliding || attends_[1].global;
  }

  // Reads only the rows' sequences and intervals, and which are wanted.
  StepShape ShapeOf(const Step& step) const;

  // What does not depend on the tokens. Throws for a page that is missing or beyond `capacity`.
  void FillPlaces(const Step& step, const StepShape& shape, PerKind<int> capacity,
                  std::byte* block) const;
  // The rest.
  void FillValues(const Step& step, const StepShape& shape, ThreadPool& pool,
                  std::byte* block) const;

 private:
  struct HostValue {
    const Operation* operation = nullptr;
    ValueShape shape;
    bool is_positions = false;
    std::vector<double> frequencies;
  };

  PerKind<SightLimits> limits_;
  std::vector<HostValue> host_values_;
  std::array<PerKind<bool>, 2> attends_ = {};  // By RowSet.
  PerKind<bool> stores_;
};

}  // namespace culet::device
