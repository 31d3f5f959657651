#include "backend/cuda/cuda_session.h"

#include <algorithm>
#include <deque>
#include <string_view>
#include <utility>

#include "backend/cuda/launcher.h"
#include "backend/cuda/open_card.h"
#include "backend/cuda/step_runner.h"
#include "base/environment.h"

namespace culet::cuda {
namespace {

bool ProfilesKernels() {
  const std::string_view value = Environment("CULET_CUDA_PROFILE");
  if (!value.empty() && value != "kernels" && value != "steps") {
    FailWrongCall("CULET_CUDA_PROFILE must be kernels or steps, but is '{}'", value);
  }
  return value != "steps";
}

// A table that is also the head costs nothing more.
std::vector<Tensor> TablesOnGpu(const std::vector<Program>& parts, device::ProgramUse use) {
  std::vector<Tensor> tables;
  std::vector<Tensor> matrices;
  for (const Program& part : parts) {
    for (const Operation& operation : part.operations) {
      if (const auto* lookup = std::get_if<op::Lookup>(&operation)) tables.push_back(lookup->table);
      if (const auto* linear = std::get_if<op::Linear>(&operation)) {
        matrices.push_back(linear->weight);
      }
    }
  }
  std::erase_if(tables, [&](const Tensor& table) {
    const auto is_it = [&](const Tensor& matrix) { return IsSameTensor(matrix, table); };
    return !use.is_text_tower || (use.host_tables && std::ranges::none_of(matrices, is_it));
  });
  return tables;
}

// What a twin shares.
struct PlannedParts {
  std::vector<Program> programs;
  std::vector<LaunchPlan> plans;
  TiledWeights weights;
};

class CudaParts final : public device::GpuParts {
 public:
  CudaParts(CudaSession& session, std::shared_ptr<PlannedParts> planned, StepRunner::Role role)
      : session_(session),
        planned_(std::move(planned)),
        workspace_(session, *session.context, [this](StepSize size) { return SizeFor(size); }) {
    for (size_t i = 0; i < planned_->plans.size(); ++i) {
      runners_.emplace_back(session, planned_->programs[i], planned_->plans[i], planned_->weights,
                            workspace_, role);
    }
  }

  const Program& program(int part) const override { return planned_->programs[part]; }
  Runner& runner(int part) override { return runners_[part]; }

  std::unique_ptr<GpuParts> MakeTwin() const override {
    return std::make_unique<CudaParts>(session_, planned_, StepRunner::Role{.is_side_work = true});
  }

  size_t WeightBytes() const override { return planned_->weights.bytes(); }

  device::StepNeeds Measure(StepSize size) const override {
    const WorkspaceSize needs = SizeFor(size);
    return {needs.scratch_bytes, needs.block_bytes + needs.result_bytes + needs.logit_bytes};
  }

  PerKind<std::string> Routes() const override {
    PerKind<std::string> routes;
    for (const LaunchPlan& plan : planned_->plans) {
      for (const SharedTasks& sight : plan.sights) routes[sight.kind] = "paged";
    }
    return routes;
  }

  // The kernels come first, so that a driver that cannot compile them is found out at once.
  bool Load(Deadline deadline) override {
    for (const LaunchPlan& plan : planned_->plans) {
      for (const KernelName kernel : KernelsOf(plan, planned_->weights)) {
        session_.context->Find(kernel);
      }
    }
    return planned_->weights.Load(*session_.context, *session_.pool, deadline);
  }

  void SetPlannedBytes(size_t bytes) override { workspace_.SetPlannedBytes(bytes); }

  void Reserve(StepSize size) override {
    for (StepRunner& runner : runners_) runner.Start({});
    workspace_.Reserve(size);
  }

 private:
  WorkspaceSize SizeFor(StepSize size) const {
    WorkspaceSize most;
    for (size_t i = 0; i < planned_->plans.size(); ++i) {
      const ScratchLayout layout(planned_->programs[i], planned_->plans[i], session_.options, size);
      most = {std::max(most.scratch_bytes, layout.bytes),
              std::max(most.block_bytes, layout.block_bytes),
              std::max(most.result_bytes, layout.result_bytes),
              std::max(most.logit_bytes, layout.logit_bytes)};
    }
    return most;
  }

  CudaSession& session_;
  const std::shared_ptr<PlannedParts> planned_;
  Scratch workspace_;
  std::deque<StepRunner> runners_;
};

}  // namespace

CudaSession::CudaSession(DeviceInfo device, std::shared_ptr<Context> opened, BackendOptions chosen,
                         const std::vector<KvShape>& slots)
    : GpuSession(std::move(device), std::move(chosen)),
      context(std::move(opened)),
      pages(*context, slots, exact()),
      profiles_kernels(ProfilesKernels()) {}

std::unique_ptr<device::GpuParts> CudaSession::MakeParts(std::vector<Program> parts,
                                                         device::ProgramUse use) {
  const auto planned = std::make_shared<PlannedParts>();
  planned->programs = std::move(parts);
  PlanOptions how = {.exact = exact(),
                     .tables = TablesOnGpu(planned->programs, use),
                     .target = text_weights.get()};
  for (const Program& part : planned->programs) {
    how.ranks = use.is_text_tower && &part == &planned->programs.back();
    planned->plans.push_back(MakePlan(part, how, planned->weights));
  }
  if (use.is_text_tower) text_weights = {planned, &planned->weights};
  return std::make_unique<CudaParts>(
      *this, planned,
      StepRunner::Role{
          .is_side_work = use.is_whole && planned->programs[0].kv.empty() && !use.is_text_tower,
          .counts_attention = use.is_text_tower});
}

device::Gpu OpenCard(const DeviceInfo& info) {
  const Card card(std::stoi(info.name.substr(info.name.find(':') + 1)));
  return {info, [info, card](BackendOptions options, const std::vector<KvShape>& slots) {
            return std::make_unique<CudaSession>(info, std::make_shared<Context>(card),
                                                 std::move(options), slots);
          }};
}

}  // namespace culet::cuda
