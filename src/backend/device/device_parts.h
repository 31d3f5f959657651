// The parts of one program that are on a device, and running them.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "backend/device/device_runner.h"
#include "backend/device/partition.h"

namespace culet::device {

class DeviceParts {
 public:
  // Takes the partition's parts, and gives the calls in its host program their bodies, which this
  // must outlive. `is_text_tower` is for the session's counters.
  DeviceParts(Session& session, Partition& partition, bool is_text_tower);
  // Shares the weights of a program that is all on the device.
  static std::unique_ptr<DeviceParts> Twin(const DeviceParts& whole);

  // The runner of a program that is all on the device; else null.
  Runner* whole() { return is_whole_ ? &runners_.front() : nullptr; }
  const std::deque<DeviceProgram>& programs() const { return *programs_; }
  Stage& stage() { return stage_; }

  size_t WeightBytes() const;
  StepNeeds Measure(StepSize size) const;

  // Stops as Companion::ContinueLoading() does.
  bool Load(Deadline deadline = kNoDeadline);
  // Replaces the scratch with that for steps of up to `size`.
  void Reserve(StepSize size);

 private:
  DeviceParts(Session& session, std::shared_ptr<std::deque<DeviceProgram>> programs);

  void RunPart(int part, const Step& step, std::span<const FloatRows> inputs,
               std::span<const FloatRows> outputs);

  std::shared_ptr<std::deque<DeviceProgram>> programs_;
  bool is_whole_ = true;
  Stage stage_;
  std::deque<DeviceRunner> runners_;
  Step part_step_;
  std::vector<std::vector<float>> part_inputs_;
};

}  // namespace culet::device
