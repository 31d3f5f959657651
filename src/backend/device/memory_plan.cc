#include "backend/device/memory_plan.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/memory.h"

namespace culet::device {
namespace {

// From the most on the device to the least.
std::vector<Placement> Placements(const Program& program, int device_layers, bool takes_tables) {
  const auto layers = static_cast<int>(program.layer_ends.size());
  if (device_layers > layers) {
    FailWrongCall("{} must be 0 to {}, the model's layers, but is {}", Spell("gpu_layers"), layers,
                  device_layers);
  }
  const bool has_experts = std::ranges::any_of(program.operations, [](const Operation& operation) {
    return std::holds_alternative<op::RoutedExperts>(operation);
  });
  const int least = device_layers < 0 ? 0 : layers - device_layers;
  std::vector<Placement> placements = {{least, least}};
  for (int experts = least + 1; has_experts && experts <= layers; ++experts) {
    placements.push_back({least, experts});
  }
  for (int host = 1; device_layers < 0 && host <= layers; ++host) {
    placements.push_back({host, has_experts ? layers : host});
  }
  for (Placement& placement : placements) placement.host_tables = takes_tables;
  return placements;
}

class MemoryPlanner {
 public:
  MemoryPlanner(const Gpu& gpu, const Program& program, const BackendOptions& options,
                const MemoryDemand& demand)
      : gpu_(gpu), program_(program), options_(options), demand_(demand) {}

  MemoryPlan Plan() {
    Place();
    // Where the memory is the host's too, other programs have a use for it.
    const size_t share = gpu_.info.shares_host_memory ? 2 : 1;
    // Windows come before length: without them a server runs one request at a time.
    further_.sliding = Affordable(KvKind::kSliding, Left() / 2 / share);
    best_.pages.sliding += further_.sliding;
    Lengthen();
    if (best_.positions == options_.max_positions) {
      best_.pages.global += Affordable(KvKind::kGlobal, Left() / share);
    }
    return Finish();
  }

 private:
  struct Trial {
    std::unique_ptr<DeviceBackend> backend;
    Placement placement;
    int positions = 0;
    PerKind<int> pages;
  };

  // The back end measures its scratch on the routes that it will really take.
  Trial Try(Placement placement, int positions) const {
    PerKind<int> pages = demand_.peak_pages(positions);
    pages.sliding += further_.sliding;
    BackendOptions options = options_;
    // A sequence may be as long as its pages allow.
    options.max_positions = static_cast<int>(
        std::min<int64_t>(options.max_positions, int64_t{pages.global} * kPagePositions));
    return {MakeDeviceBackend(gpu_, program_, placement, options), placement, positions, pages};
  }

  size_t Bytes(const Trial& trial) const {
    const DeviceFootprint footprint = trial.backend->Footprint();
    return footprint.weight_bytes + footprint.scratch_bytes + trial.backend->KvBytes(trial.pages) +
           demand_.spare_bytes;
  }

  bool Fits(const Trial& trial) const {
    const PerKind<int> most = trial.backend->MostPages();
    return trial.pages.sliding <= most.sliding && trial.pages.global <= most.global &&
           Bytes(trial) <= demand_.budget_bytes;
  }

  size_t Left() const {
    return demand_.budget_bytes - std::min(demand_.budget_bytes, Bytes(best_));
  }

  int Affordable(KvKind kind, size_t bytes) const {
    const size_t page_bytes = std::max<size_t>(best_.backend->DevicePageBytes()[kind], 1);
    const int most =
        std::min(demand_.further_pages[kind], best_.backend->MostPages()[kind] - best_.pages[kind]);
    return static_cast<int>(std::min<size_t>(most, bytes / page_bytes));
  }

  void Place() {
    const std::vector<Placement> placements =
        Placements(program_, demand_.layers, gpu_.info.has_own_kernels);
    best_ = Try(placements.front(), demand_.least_positions);
    if (Fits(best_)) {
      // The tables save the host a little time, which is not worth any of the context.
      if (gpu_.info.has_own_kernels && placements.front().host_layers == 0) {
        Keep(Try(Placement{}, options_.max_positions));
      }
      return;
    }
    best_ = Try(placements.back(), demand_.least_positions);
    if (!Fits(best_)) Refuse();
    for (size_t too_much = 0, fitting = placements.size() - 1; fitting - too_much > 1;) {
      const size_t middle = (too_much + fitting) / 2;
      (Keep(Try(placements[middle], demand_.least_positions)) ? fitting : too_much) = middle;
    }
  }

  bool Keep(Trial trial) {
    if (!Fits(trial)) return false;
    best_ = std::move(trial);
    return true;
  }

  // To within a sixteenth.
  void Lengthen() {
    int too_long = options_.max_positions;
    for (int positions = too_long; positions > best_.positions;) {
      try {
        if (!Keep(Try(best_.placement, positions))) too_long = positions;
      } catch (const Error&) {  // An operand would be larger than the device takes.
        too_long = positions;
      }
      if (too_long - best_.positions <= best_.positions / 16) break;
      positions = best_.positions + (too_long - best_.positions) / 2;
    }
  }

  [[noreturn]] void Refuse() const {
    const DeviceFootprint footprint = best_.backend->Footprint();
    const std::string remedy =
        demand_.layers > 0
            ? fmt::format("lower {}, {} or {}", Spell("gpu_layers"), Spell("context"),
                          Spell("chunk"))
            : fmt::format("raise {}, or use {}", Spell("gpu_memory"), Spell("device", "cpu"));
    if (Bytes(best_) <= demand_.budget_bytes) {
      Fail("{} cannot address the KV cache of {} tokens; lower {} or {}", footprint.device.name,
           best_.positions, Spell("context"), Spell("gpu_layers"));
    }
    Fail(
        "with {} layers and the head, {} needs {} for weights, {} for scratch, {} for the KV cache "
        "of {} tokens and {} to spare, but its budget is {}; {}",
        footprint.layers, footprint.device.name, HumanBytes(footprint.weight_bytes),
        HumanBytes(footprint.scratch_bytes), HumanBytes(best_.backend->KvBytes(best_.pages)),
        best_.positions, HumanBytes(demand_.spare_bytes), HumanBytes(demand_.budget_bytes), remedy);
  }

  MemoryPlan Finish() {
    DeviceBackend& backend = *best_.backend;
    DeviceFootprint footprint = backend.Footprint();
    footprint.kv_bytes = backend.KvBytes(best_.pages);
    footprint.budget_bytes = demand_.budget_bytes;
    const size_t taken = Bytes(best_) - demand_.spare_bytes;
    backend.SetSpareBytes(demand_.budget_bytes - std::min(demand_.budget_bytes, taken));

    Requirements host = backend.Measure();
    for (const KvKind kind : kKvKinds) host.page_bytes[kind] -= backend.DevicePageBytes()[kind];
    if (footprint.device.shares_host_memory) host.scratch_bytes += footprint.kv_bytes;
    return {std::move(best_.backend), best_.pages, host, std::move(footprint)};
  }

  const Gpu& gpu_;
  const Program& program_;
  const BackendOptions& options_;
  const MemoryDemand& demand_;
  PerKind<int> further_;
  Trial best_;
};

}  // namespace

size_t DefaultBudget(const DeviceInfo& info) {
  // Drivers keep code and graphs there, and ggml pools for converted operands.
  constexpr size_t kLeastMargin = size_t{512} << 20;
  const size_t margin = std::max(kLeastMargin, info.total_bytes / 16);
  if (info.free_bytes <= margin) {
    Fail("{} has {} free, and its driver needs {}; close what else uses it", info.name,
         HumanBytes(info.free_bytes), HumanBytes(margin));
  }
  return info.free_bytes - margin;
}

MemoryPlan PlanMemory(const Gpu& gpu, const Program& program, const BackendOptions& options,
                      const MemoryDemand& demand) {
  return MemoryPlanner(gpu, program, options, demand).Plan();
}

}  // namespace culet::device
