#include "backend/cpu/profile.h"

#include <algorithm>
#include <chrono>
#include <functional>

#include "base/format.h"

namespace culet::cpu {
namespace {

struct Describer {
  const Program& program;
  int experts_used;

  static void Count(const PackedMatrix* matrix, double reads, ProfileEntry& entry) {
    if (matrix == nullptr) return;
    entry.weight_bytes += reads * static_cast<double>(matrix->bytes);
  }

  ProfileEntry operator()(const RowPhase& /*phase*/) const { return {"row operations"}; }

  ProfileEntry operator()(const CpuProductPhase& phase) const {
    ProfileEntry entry{phase.ops.front().up != nullptr ? "gated product" : "product"};
    for (const CpuProductPhase::Op& op : phase.ops) {
      entry.operation += fmt::format(" {}x{}", op.matrix->rows, op.matrix->cols);
      Count(op.matrix, 1, entry);
      Count(op.up, 1, entry);
    }
    return entry;
  }

  ProfileEntry operator()(const CpuAttentionPhase& phase) const {
    const bool sliding = program.kv[phase.op->kv.slot].kind == KvKind::kSliding;
    return {sliding ? "sliding attention" : "global attention"};
  }

  ProfileEntry operator()(const MutualAttentionPhase& /*phase*/) const { return {"attention"}; }
  ProfileEntry operator()(const CallPhase& /*phase*/) const { return {"another device"}; }

  ProfileEntry operator()(const ExpertPhase& phase) const {
    ProfileEntry entry{"routed experts"};
    const PackedExpert& expert = phase.set.experts.front();
    for (const PackedMatrix* matrix : {expert.gate, expert.up, expert.down}) {
      Count(matrix, experts_used, entry);
    }
    return entry;
  }
};

}  // namespace

Replay ReplayTasks(const TaskTimes& phases, double total_seconds, int cores) {
  double parallel = 0;
  double serial = total_seconds;
  for (const std::vector<double>& tasks : phases) {
    if (tasks.size() < 2) continue;
    std::vector<double> busy_until(cores);
    for (const double seconds : tasks) {
      *std::ranges::min_element(busy_until) += seconds;
      serial -= seconds;
    }
    parallel += std::ranges::max(busy_until) + kPhaseSeconds;
  }
  return {parallel + serial, serial};
}

void Profile::Record(const Program& program, const CpuPhase& phase, const Step& step, int rows,
                     int experts_used, double seconds) {
  const auto start = std::chrono::steady_clock::now();
  ProfileEntry work = std::visit(Describer{program, experts_used}, phase.work);
  if (!program.name.empty()) work.operation = program.name + ": " + work.operation;
  // In paged attention, each row sees a different number of keys.
  if (!std::holds_alternative<CpuAttentionPhase>(phase.work)) {
    work.multiply_adds = rows * MultiplyAddsPerRow(program, phase, step);
  }
  ProfileEntry& entry = entries_[work.operation];
  entry.operation = work.operation;
  entry.calls += 1;
  entry.seconds += seconds;
  entry.multiply_adds += work.multiply_adds;
  entry.weight_bytes += work.weight_bytes;
  if (replay_cores_ > 0) {
    const Replay replay = ReplayTasks(task_times_, seconds, replay_cores_);
    entry.replayed_seconds += replay.seconds;
    entry.serial_seconds += replay.serial_seconds;
    task_times_.clear();
    ProfileEntry& own = entries_[kReplayEntry];
    own.operation = kReplayEntry;
    own.calls += 1;
    own.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
}

std::vector<ProfileEntry> Profile::Take() {
  std::vector<ProfileEntry> entries;
  entries.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) entries.push_back(entry);
  entries_.clear();
  std::ranges::sort(entries, std::greater{}, &ProfileEntry::seconds);
  return entries;
}

}  // namespace culet::cpu
