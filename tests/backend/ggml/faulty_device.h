#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "backend/device/plugin.h"
#include "base/error.h"

namespace culet {

// A device, with the faults that a real one may have.
class FaultyDevice final : public device::Device {
 public:
  explicit FaultyDevice(std::shared_ptr<device::Device> real)
      : real_(std::move(real)), shown_(real_->info()) {}
  FaultyDevice(std::shared_ptr<device::Device> real, DeviceInfo shown)
      : real_(std::move(real)), shown_(std::move(shown)) {}

  bool fuses = true;
  bool misreads_positions = false;
  size_t largest_array = size_t{1} << 40;
  int graphs = 0;        // Recorded so far.
  bool is_full = false;  // Others take its memory between the plan and the load.
  bool fails_steps = false;
  std::function<void(const Program&)> on_record;  // It may throw.

  const DeviceInfo& info() const override { return shown_; }
  size_t LargestArray() const override { return std::min(largest_array, real_->LargestArray()); }
  bool Multiplies(Format format) const override { return real_->Multiplies(format); }
  bool Attends(device::AttentionRoute route, const KvShape& kv, int heads) const override {
    return fuses && real_->Attends(route, kv, heads);
  }
  std::unique_ptr<device::Arrays> Describe(const std::vector<device::ArrayShape>& shapes) override {
    return real_->Describe(shapes);
  }
  std::unique_ptr<device::Workspace> NewWorkspace() override {
    return std::make_unique<Watched>(*this, real_->NewWorkspace());
  }
  // A first step does this, and loading never does.
  std::shared_ptr<std::byte> Pin(size_t bytes) override {
    if (fails_steps) Fail("{} cannot start a step", info().name);
    return real_->Pin(bytes);
  }
  void Wait() override { real_->Wait(); }

 private:
  class Watched final : public device::Workspace {
   public:
    Watched(FaultyDevice& owner, std::unique_ptr<device::Workspace> real)
        : owner_(owner), real_(std::move(real)) {}

    std::unique_ptr<device::Graph> Record(const device::GraphSource& source,
                                          const device::StepShape& shape) override {
      ++owner_.graphs;
      if (owner_.on_record) owner_.on_record(source.program);
      device::StepShape read = shape;
      // The second of these is the first layer's positions, and the first the embeddings.
      if (owner_.misreads_positions) read.host_values[1] = read.host_values[0] + 256;
      return real_->Record(source, read);
    }
    // Loading does this just before it takes the scratch, and planning never does.
    void Release() override {
      if (owner_.is_full) Fail("{} has no room for a step", owner_.info().name);
      real_->Release();
    }

   private:
    FaultyDevice& owner_;
    std::unique_ptr<device::Workspace> real_;
  };

  const std::shared_ptr<device::Device> real_;
  const DeviceInfo shown_;
};

}  // namespace culet
