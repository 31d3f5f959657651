#include "backend/cpu/program_runner.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include "backend/cpu/row_task.h"
#include "base/error.h"

namespace culet::cpu {
namespace {

// Under a deadline, a phase is cut into slices of rows. A slice is sized for the time that is left,
// at a modest rate, but always has enough rows to pay for reading the weights.
constexpr double kMultiplyAddsPerSecond = 5e10;  // Of one thread.
constexpr double kLongestSliceSeconds = 0.04;    // So that a slower machine is not far out.
constexpr double kLeastRowMultiplyAdds = 2e5;    // What a row of row operations counts as.
constexpr int kSliceRowMultiple = 192;           // Whole tiles of every kernel.
// Each slice reads the weights again, so a caller that can wait this long gets whole phases.
constexpr std::chrono::milliseconds kTimeForWholePhases{400};

}  // namespace

PlannedProgram::PlannedProgram(Program source, const Workshop& workshop)
    : program(std::move(source)),
      weights(workshop.kernels.strip_rows, workshop.kernels.fetch_across_pages),
      plan(MakePlan(program, workshop.options.precision, workshop.kernels, weights)) {
  for (const Operation& operation : program.operations) {
    if (const auto* angles = std::get_if<op::Angles>(&operation)) {
      frequencies[angles->rope] = Frequencies(angles->rope);
    }
  }
}

ProgramRunner::ProgramRunner(Workshop& workshop, Program program, PackedCopy packed_copy)
    : ProgramRunner(workshop, std::make_shared<PlannedProgram>(std::move(program), workshop),
                    std::move(packed_copy)) {}

ProgramRunner::ProgramRunner(Workshop& workshop, std::shared_ptr<PlannedProgram> planned,
                             std::optional<PackedCopy> packed_copy)
    : workshop_(workshop),
      planned_(std::move(planned)),
      program_(planned_->program),
      packed_copy_(std::move(packed_copy)),
      products_(workshop.kernels, workshop.options.precision,
                std::max(workshop.options.threads, workshop.options.replay_cores)),
      experts_(workshop.kernels, workshop.options.precision, products_),
      attention_(workshop.kernels, workshop.pages, workshop.options) {}

std::unique_ptr<Companion> ProgramRunner::MakeTwin() const {
  return std::unique_ptr<Companion>(new ProgramRunner(workshop_, planned_, std::nullopt));
}

size_t ProgramRunner::WeightBytes() const { return packed_copy_ ? planned_->weights.bytes() : 0; }

bool ProgramRunner::ContinueLoading(Deadline deadline) {
  if (!workshop_.pool) Fail("a back end must be loaded before its companions");
  return !packed_copy_ || planned_->weights.Load(*workshop_.pool, *packed_copy_, deadline);
}

int ProgramRunner::QueryHeads(const op::Attention& op) const {
  return program_.shape(op.q).width / program_.kv[op.kv.slot].head_dim;
}

MutualAttentionRunner ProgramRunner::RunnerOf(const op::MutualAttention& op, int rows) const {
  return {workshop_.attention_kernels, program_.shape(op.q).width, op.head_dim, rows};
}

ProgramRunner::Needs ProgramRunner::NeedsOf(const CpuPhase& phase, int rows) const {
  Needs needs;
  const auto multiply = [&](std::initializer_list<const PackedMatrix*> matrices) {
    for (const PackedMatrix* matrix : matrices) {
      if (matrix == nullptr) continue;
      needs.thread_bytes = std::max(needs.thread_bytes, products_.ThreadScratchBytes(*matrix));
    }
  };
  if (const auto* products = std::get_if<CpuProductPhase>(&phase.work)) {
    for (const CpuProductPhase::Op& op : products->ops) {
      multiply({op.matrix, op.up});
      needs.phase_bytes += rows * (ReducedBytes(op.updates) + ReducedBytes(op.up_updates));
    }
  } else if (const auto* routed = std::get_if<ExpertPhase>(&phase.work)) {
    for (const PackedExpert& one : routed->set.experts) multiply({one.gate, one.up, one.down});
    needs.phase_bytes = experts_.SharedScratchBytes(routed->set, rows);
  } else if (const auto* paged = std::get_if<CpuAttentionPhase>(&phase.work)) {
    needs = {attention_.ThreadScratchBytes(paged->op->kv),
             attention_.SharedScratchBytes(paged->op->kv, QueryHeads(*paged->op))};
  } else if (const auto* mutual = std::get_if<MutualAttentionPhase>(&phase.work)) {
    const MutualAttentionRunner runner = RunnerOf(*mutual->op, rows);
    needs = {runner.ThreadScratchBytes(), runner.SharedScratchBytes()};
  }
  return needs;
}

ProgramRunner::Layout ProgramRunner::LayOut(StepSize size) const {
  if (size.rows == 0) return {};
  Layout layout{size, PlaceBuffers(program_, planned_->plan, size)};
  Needs most{layout.placement.thread_bytes};
  for (const CpuPhase& phase : planned_->plan.phases) {
    const Needs needs = NeedsOf(phase, size.rows);
    most = {std::max(most.thread_bytes, needs.thread_bytes),
            std::max(most.phase_bytes, needs.phase_bytes)};
  }
  layout.thread_bytes = RoundUp(most.thread_bytes, 4096);
  layout.phase_offset = layout.thread_bytes * workshop_.options.threads;
  layout.buffers_offset = layout.phase_offset + RoundUp(most.phase_bytes, 64);
  return layout;
}

void ProgramRunner::Reserve(StepSize size) {
  step_ = nullptr;
  layout_ = {};
  scratch_ = {};  // First, so that the old and the new never both exist.
  Layout layout = LayOut(size);
  if (layout.bytes() > 0) scratch_ = Region(layout.bytes());
  all_rows_.resize(size.rows);
  std::iota(all_rows_.begin(), all_rows_.end(), 0);
  layout_ = std::move(layout);
}

void ProgramRunner::Start(const Step& step) {
  step_ = nullptr;
  if (std::ssize(step.rows) > layout_.size.rows || std::ssize(step.wanted) > layout_.size.wanted) {
    Fail("a step has {} rows and wants {}, but there is room for {} and {}", step.rows.size(),
         step.wanted.size(), layout_.size.rows, layout_.size.wanted);
  }
  CheckInputs(program_, step);
  for (const Operation& operation : program_.operations) ExpectLookup(operation, step);
  workshop_.pages.Provide(step);
  step_ = &step;
  next_phase_ = 0;
  next_row_ = 0;
}

int ProgramRunner::SliceRows(const CpuPhase& phase, Deadline deadline) const {
  using Seconds = std::chrono::duration<double>;
  const Seconds left = Seconds(deadline.time_since_epoch()) -
                       Seconds(std::chrono::steady_clock::now().time_since_epoch());
  const double each = std::max(MultiplyAddsPerRow(program_, phase, *step_), kLeastRowMultiplyAdds);
  const double rows = std::min(left.count(), kLongestSliceSeconds) * kMultiplyAddsPerSecond *
                      workshop_.options.threads / each;
  // Experts share out a slice's rows, so theirs must be longer.
  const int least = std::holds_alternative<ExpertPhase>(phase.work) ? 3 : 1;
  return kSliceRowMultiple * static_cast<int>(std::clamp<double>(rows / kSliceRowMultiple, least,
                                                                 least + layout_.size.rows));
}

// Every row of a phase is computed apart from the others, so the cuts cannot change a result.
bool ProgramRunner::Continue(Deadline deadline) {
  const std::vector<CpuPhase>& phases = planned_->plan.phases;
  const bool cuts =
      deadline != kNoDeadline && deadline < std::chrono::steady_clock::now() + kTimeForWholePhases;
  while (step_ != nullptr && !step_->rows.empty() && next_phase_ < phases.size()) {
    const CpuPhase& phase = phases[next_phase_];
    const std::span<const int> rows = phase.rows == RowSet::kAll
                                          ? std::span(all_rows_).first(step_->rows.size())
                                          : std::span<const int>(step_->wanted);
    Slice slice{next_row_, rows.subspan(next_row_)};
    if (cuts && slice.count() > kSliceRowMultiple &&
        !std::holds_alternative<CallPhase>(phase.work)) {
      slice.rows = slice.rows.first(std::min(slice.count(), SliceRows(phase, deadline)));
    }
    if (slice.count() > 0) RunSlice(phase, slice);
    next_row_ += slice.count();
    if (next_row_ == std::ssize(rows)) {
      next_row_ = 0;
      if (++next_phase_ == phases.size()) break;
    }
    if (deadline != kNoDeadline && std::chrono::steady_clock::now() >= deadline) return false;
  }
  step_ = nullptr;
  return true;
}

const int* ProgramRunner::AdaptersOf(Slice slice) {
  adapters_.clear();
  for (const int row : slice.rows) adapters_.push_back(step_->rows[row].adapter);
  return adapters_.data();
}

void ProgramRunner::RunSlice(const CpuPhase& phase, Slice slice) {
  const auto [first, unit_bytes, units] = phase.next_weights;
  workshop_.pool->Expect({first != nullptr ? first->data : nullptr, unit_bytes, units});
  const auto run = [&](const auto& work) { RunPhase(work, slice); };
  if (!workshop_.options.profile) return std::visit(run, phase.work);
  const auto start = std::chrono::steady_clock::now();
  std::visit(run, phase.work);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  workshop_.profile.Record(program_, phase, *step_, slice.count(), experts_.experts_used(),
                           elapsed.count());
}

std::span<float> ProgramRunner::OutputRow(int row, int output) {
  const Value value = program_.outputs[output];
  return {RowAt(Floats(value, 0), row), static_cast<size_t>(program_.shape(value).width)};
}

Activations ProgramRunner::Forms(Value value, int first_row) const {
  const auto rows = [&](const ArenaBuffer& buffer) {
    return RowSpan{buffer.stride != 0 ? Buffers() + buffer.offset : nullptr, buffer.stride};
  };
  const ValueBuffers& buffers = layout_.placement.buffers[value.id];
  return RowsFrom(Activations{rows(buffers.floats), rows(buffers.blocks)}, first_row);
}

void ProgramRunner::RunPhase(const RowPhase& phase, Slice slice) {
  const RowContext context{program_,
                           layout_.placement,
                           workshop_.kernels,
                           workshop_.attention_kernels,
                           workshop_.pages,
                           planned_->frequencies,
                           *step_,
                           Buffers()};
  workshop_.pool->Run(slice.count(), [&](int row, int thread) {
    RunRowTask(context, phase, slice.first + row, slice.rows[row],
               RowAt<std::byte>(ThreadScratch(), thread));
  });
}

void ProgramRunner::RunPhase(const CpuProductPhase& phase, Slice slice) {
  const int* adapters = AdaptersOf(slice);
  std::byte* spare = PhaseScratch();
  const auto updated = [&](const UpdateSet* set) {
    const size_t stride = ReducedBytes(set);
    return UpdatedRows{
        set, adapters, {std::exchange(spare, spare + slice.count() * stride), stride}};
  };
  batch_.clear();
  for (const CpuProductPhase::Op& op : phase.ops) {
    if (op.needed_by != kEveryRow && std::ranges::count(adapters_, op.needed_by) == 0) continue;
    batch_.push_back({op.matrix, op.up, Forms(op.x, slice.first), slice.count(),
                      Forms(op.out, slice.first), op.bounds ? &*op.bounds : nullptr,
                      updated(op.updates), updated(op.up_updates)});
  }
  products_.Run(batch_, *workshop_.pool, ThreadScratch());
}

void ProgramRunner::RunPhase(const CpuAttentionPhase& phase, Slice slice) {
  const op::Attention& op = *phase.op;
  attention_.Run({*step_, slice.rows, op.kv, QueryHeads(op), op.scale, Floats(op.q, slice.first),
                  Floats(op.out, slice.first), PhaseScratch(), ThreadScratch()},
                 *workshop_.pool);
}

void ProgramRunner::RunPhase(const MutualAttentionPhase& phase, Slice slice) {
  const op::MutualAttention& op = *phase.op;
  const MutualAttentionRunner runner = RunnerOf(op, static_cast<int>(step_->rows.size()));
  if (slice.first == 0) {
    runner.Pack(Floats(op.k, 0), Floats(op.v, 0), PhaseScratch(), *workshop_.pool);
  }
  runner.Attend(Floats(op.q, slice.first), slice.count(), Floats(op.out, slice.first),
                PhaseScratch(), ThreadScratch(), *workshop_.pool);
}

void ProgramRunner::RunPhase(const ExpertPhase& phase, Slice slice) {
  const op::RoutedExperts& op = *phase.op;
  experts_.Run({phase.set, Floats(op.x, slice.first), Floats(op.scores, slice.first),
                Floats(op.out, slice.first), slice.count(), AdaptersOf(slice), PhaseScratch(),
                ThreadScratch()},
               *workshop_.pool);
}

// It is never sliced.
void ProgramRunner::RunPhase(const CallPhase& phase, Slice /*slice*/) {
  const auto rows_of = [&](const std::vector<Value>& values) {
    std::vector<FloatRows> all;
    for (const Value value : values) {
      const RowSpan rows = Floats(value, 0);
      all.push_back({RowAt(rows, 0), rows.stride / sizeof(float)});
    }
    return all;
  };
  phase.op->body(*step_, rows_of(phase.op->inputs), rows_of(phase.op->outputs));
}

}  // namespace culet::cpu
