// Runs a program's steps on a device, each as one graph.
//
// Continue() returns once the work is queued, and Wait() or Output() waits for it. So the host
// prepares a prompt's next chunk while the device runs this one. A stream's next token is not known
// that early, but its graph, cache rows and masks are, and they are prepared in the meantime too.
#pragma once

#include <chrono>
#include <list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "backend/device/device_program.h"
#include "backend/device/stage.h"

namespace culet::device {

class DeviceRunner final : public Runner {
 public:
  enum class Role : uint8_t {
    kWhole,      // The whole text tower, on a stage of its own.
    kPart,       // Part of a program, which shares its stage.
    kCompanion,  // Its long steps go a slice at a time, so that they can stop at a deadline.
  };

  // Both must outlive it. `counts_attention` is for the session's counters.
  DeviceRunner(const DeviceProgram& program, Stage& stage, Role role, bool counts_attention);

  void Start(const Step& step) override;
  bool Continue(Deadline deadline) override;
  void Wait() override { Finish(); }

 private:
  // The step expected next, whose places are in the stage's next block.
  struct Successor {
    Step step;
    std::vector<PerKind<std::vector<PageId>>> pages;
    StepShape shape;

    bool Is(const Step& actual) const;
  };

  std::span<float> OutputRow(int row, int output) override;

  StepShape ShapeOf(const Step& step) const;
  Graph& GraphFor(const StepShape& shape);
  void Download(Graph& graph);
  void CountAttention() const;
  void PrepareSuccessor();
  bool OutputsAreFinite() const;
  void Finish();

  const DeviceProgram& program_;
  Session& session_;
  Stage& stage_;
  const Role role_;
  const bool counts_attention_;
  std::list<std::pair<StepShape, std::unique_ptr<Graph>>> graphs_;  // The latest used first.
  bool always_guards_ = false;
  std::optional<Successor> successor_;

  const Step* step_ = nullptr;  // Until all its work is queued.
  StepShape shape_;
  int slices_done_ = 0;
  bool finished_ = true;
  std::vector<float*> outputs_;
  std::chrono::steady_clock::time_point started_;
};

}  // namespace culet::device
