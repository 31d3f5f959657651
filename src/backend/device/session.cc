#include "backend/device/session.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "backend/device/device_runner.h"

namespace culet::device {
namespace {

using Role = DeviceRunner::Role;

const char* RouteName(AttentionRoute route) {
  constexpr const char* kNames[] = {"paged", "gathered", "unfused"};
  return kNames[static_cast<int>(route)];
}

class GraphParts final : public GpuParts {
 public:
  GraphParts(Session& session, std::shared_ptr<std::deque<DeviceProgram>> programs, Role role,
             bool counts_attention)
      : session_(session), programs_(std::move(programs)), stage_(session) {
    for (const DeviceProgram& program : *programs_) {
      runners_.emplace_back(program, stage_, role, counts_attention);
    }
  }

  const Program& program(int part) const override { return (*programs_)[part].program(); }
  Runner& runner(int part) override { return runners_[part]; }

  std::unique_ptr<GpuParts> MakeTwin() const override {
    return std::make_unique<GraphParts>(session_, programs_, Role::kCompanion,
                                        /*counts_attention=*/true);
  }

  size_t WeightBytes() const override {
    size_t bytes = 0;
    for (const DeviceProgram& program : *programs_) bytes += program.weight_bytes();
    return bytes;
  }

  StepNeeds Measure(StepSize size) const override {
    StepNeeds most;
    for (const DeviceProgram& program : *programs_) {
      const StepNeeds needs = program.Measure(size);
      most = {std::max(most.scratch_bytes, needs.scratch_bytes),
              std::max(most.host_bytes, needs.host_bytes)};
    }
    return most;
  }

  PerKind<std::string> Routes() const override {
    PerKind<std::string> routes;
    for (const DeviceProgram& part : *programs_) {
      for (const KvKind kind : kKvKinds) {
        if (part.attention_layers()[kind] > 0) routes[kind] = RouteName(part.routes()[kind]);
      }
    }
    return routes;
  }

  bool Load(Deadline deadline) override {
    for (DeviceProgram& program : *programs_) {
      if (!program.Load(deadline)) return false;
    }
    return true;
  }

  void SetPlannedBytes(size_t bytes) override { stage_.SetPlannedBytes(bytes); }

  void Reserve(StepSize size) override {
    for (DeviceRunner& runner : runners_) runner.Start({});
    stage_.Release();
    if (size.rows == 0) return;
    for (const DeviceProgram& program : *programs_) {
      stage_.Reserve(*program.RecordLargest(stage_.workspace(), size));
    }
  }

 private:
  Session& session_;
  const std::shared_ptr<std::deque<DeviceProgram>> programs_;
  Stage stage_;
  std::deque<DeviceRunner> runners_;
};

}  // namespace

Session::Session(std::shared_ptr<Device> opened, BackendOptions chosen, std::vector<KvShape> slots)
    : GpuSession(opened->info(), std::move(chosen)),
      device(std::move(opened)),
      pages(*device, std::move(slots), exact() ? Format::kF32 : Format::kF16) {}

std::unique_ptr<GpuParts> Session::MakeParts(std::vector<Program> parts, ProgramUse use) {
  const auto programs = std::make_shared<std::deque<DeviceProgram>>();
  for (Program& part : parts) programs->emplace_back(*this, std::move(part));
  const Role role_of_whole = use.is_text_tower ? Role::kWhole : Role::kCompanion;
  return std::make_unique<GraphParts>(*this, programs, use.is_whole ? role_of_whole : Role::kPart,
                                      use.is_text_tower);
}

Gpu ThroughGgml(const std::shared_ptr<Device>& device) {
  return {device->info(), [device](BackendOptions options, std::vector<KvShape> slots) {
            return std::make_unique<Session>(device, std::move(options), std::move(slots));
          }};
}

}  // namespace culet::device
