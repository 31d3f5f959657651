// Joins the parts of one program that are on a GPU to the host's part, which calls them.
#pragma once

#include <memory>
#include <vector>

#include "backend/device/partition.h"
#include "backend/gpu.h"

namespace culet::device {

class DeviceParts {
 public:
  // Takes the partition's parts, and gives the calls in its host program their bodies, which this
  // must outlive.
  DeviceParts(GpuSession& session, Partition& partition, ProgramUse use);
  // For a program that is all on the GPU.
  explicit DeviceParts(std::unique_ptr<GpuParts> whole) : parts_(std::move(whole)) {}
  DeviceParts(const DeviceParts&) = delete;
  DeviceParts& operator=(const DeviceParts&) = delete;

  GpuParts& gpu() const { return *parts_; }
  // The runner of a program that is all on the GPU; else null.
  Runner* whole() const { return is_whole_ ? results() : nullptr; }
  // The runner that has the program's outputs, unless the host does.
  Runner* results() const { return has_outputs_ ? &parts_->runner(count_ - 1) : nullptr; }

 private:
  void RunPart(int part, const Step& step, std::span<const FloatRows> inputs,
               std::span<const FloatRows> outputs);

  const int count_ = 1;
  const bool is_whole_ = true;
  const bool has_outputs_ = true;
  std::unique_ptr<GpuParts> parts_;
  Step part_step_;
  std::vector<std::vector<float>> part_inputs_;
};

}  // namespace culet::device
