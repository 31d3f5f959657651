// Builds a plan's phases, and follows which buffers they need and for how long.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "backend/cuda/plan.h"

namespace culet::cuda {

class PlanWriter {
 public:
  explicit PlanWriter(const Program& program);

  LaunchPlan& plan() { return plan_; }
  PlannedValue& value(int id) { return plan_.values[id]; }
  // The index that the next phase will have.
  int next_phase() const { return static_cast<int>(plan_.phases.size()); }

  int AddValue(RowSet rows, int width, int slots = 1);
  int AddBuffer(Buffer buffer);
  // Has the host write the value into the step's block.
  void Give(int id, const Operation& operation);

  // Returns the value, or a copy of it, whose maker can write that form.
  int Convertible(int id, Form form);
  // Has the value's maker write that form, and keeps it until `phase`.
  void Read(int id, Form form, int phase);
  // Says that the next phase makes the value, and whether in any form or only as floats.
  void Define(int id, bool in_any_form);

  // Begins a chain that makes `out`, in the first phase of chains that can have it. Returns that.
  int BeginChain(Link source, int out, int after_phase = kNone);
  // Applies a link to `x`, in the chain that holds x if it can. The link needs blocks that take
  // `run` columns, or with `or_multiple` a multiple of that; 0 for any. Returns its phase.
  int Extend(int x, Link link, int run = 0, bool or_multiple = false);
  bool CanExtend(int x, const Link& link, int run = 0, bool or_multiple = false);
  PlannedChain& ChainOf(int id);

  LaunchPlan Finish() &&;

 private:
  struct Holder {
    int chain = 0;
    bool is_last = true;  // No later link has changed what the chain holds.
  };

  LaunchPlan plan_;
  std::map<int, Holder> holders_;  // By the values that chains make.
  std::vector<bool> in_any_form_;
  std::map<int, int> copies_;
};

}  // namespace culet::cuda
