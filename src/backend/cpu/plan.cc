#include "backend/cpu/plan.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "backend/plan/dataflow.h"

namespace culet::cpu {
namespace {

std::optional<GateBounds> BoundsOf(const op::GatedLinear& op) {
  const Bounds none;
  if (op.gate_bounds == none && op.up_bounds == none && op.out_bounds == none) return std::nullopt;
  return GateBounds{{op.gate_bounds.min, op.gate_bounds.max},
                    {op.up_bounds.min, op.up_bounds.max},
                    {op.out_bounds.min, op.out_bounds.max}};
}

PhaseWeights WeightsOf(const CpuProductPhase& phase) {
  size_t bytes = 0;
  uint32_t units = 0;
  for (const CpuProductPhase::Op& op : phase.ops) {
    bytes += op.matrix->bytes + (op.up != nullptr ? op.up->bytes : 0);
    units += DivideUp(op.matrix->rows, kBlock);
  }
  return {phase.ops.front().matrix, static_cast<uint32_t>(bytes / units), units};
}

void NoteNextWeights(std::vector<CpuPhase>& phases) {
  PhaseWeights next;
  for (CpuPhase& phase : std::views::reverse(phases)) {
    phase.next_weights = next;
    if (std::holds_alternative<ExpertPhase>(phase.work)) next = {};  // They are not known in time.
    if (const auto* products = std::get_if<CpuProductPhase>(&phase.work)) {
      next = WeightsOf(*products);
    }
  }
}

// Groups operations into phases, and notes the phases in which each buffer is alive.
class Planner {
 public:
  Planner(const Program& program, Precision precision, const KernelTable& kernels, Weights& weights)
      : program_(program), precision_(precision), kernels_(kernels), weights_(weights) {
    plan_.buffers.resize(program.values.size());
  }

  Plan Finish() && {
    for (const Operation& operation : program_.operations) {
      operands_ = Operands(operation);
      std::visit(*this, operation);
    }
    for (const Value output : program_.outputs) Use(Floats(output), output, Current() + 1);
    NoteNextWeights(plan_.phases);
    return std::move(plan_);
  }

  // All that have no overload below work within a row.
  template <typename Op>
  void operator()(const Op& op) {
    AddRowOp(&op, op.out);
  }

  void operator()(const op::StridedConvolution& op) { AddLookingBack(&op, op.out); }
  void operator()(const op::CausalConvolution& op) { AddLookingBack(&op, op.out); }
  void operator()(const op::BandedAttention& op) { AddLookingBack(&op, op.out); }

  void operator()(const op::StoreKv& op) {
    Continue<RowPhase>(RowSet::kAll).ops.emplace_back(&op);
    UseFloats(operands_);
  }

  void operator()(const op::Linear& op) {
    const PackedMatrix* matrix = weights_.Add(op.weight, Rounds(op));
    AddProduct({.matrix = matrix,
                .x = op.x,
                .out = op.out,
                .updates = AddUpdates(op.updates, matrix),
                .needed_by = op.needed_by});
    UseFloats({op.out});
  }

  void operator()(const op::GatedLinear& op) {
    const auto [gate, up] = weights_.AddPair(op.gate, op.up, Rounds(op));
    AddProduct({gate, up, op.x, op.out, BoundsOf(op), AddUpdates(op.gate_updates, gate),
                AddUpdates(op.up_updates, up)});
  }

  void operator()(const op::Attention& op) {
    plan_.phases.push_back({RowsOf(op.out), CpuAttentionPhase{&op}});
    Define(op.out);
    UseFloats({op.q, op.out});
  }

  void operator()(const op::MutualAttention& op) {
    plan_.phases.push_back({RowSet::kAll, MutualAttentionPhase{&op}});
    Define(op.out);
    UseFloats({op.q, op.k, op.v, op.out});
  }

  void operator()(const op::Call& op) {
    plan_.phases.push_back({RowSet::kAll, CallPhase{&op}});
    UseFloats(operands_);
    for (const Value output : op.outputs) {
      Define(output);
      UseFloats({output});
    }
  }

  void operator()(const op::RoutedExperts& op) {
    ExpertSet set{{}, op.active};
    for (const op::Expert& expert : op.experts) {
      const auto [gate, up] = weights_.AddPair(expert.gate, expert.up);
      const PackedMatrix* down = weights_.Add(expert.down);
      set.experts.push_back({gate, up, down, expert.scale, AddUpdates(expert.gate_updates, gate),
                             AddUpdates(expert.up_updates, up),
                             AddUpdates(expert.down_updates, down)});
    }
    plan_.phases.push_back({RowsOf(op.out), ExpertPhase{&op, std::move(set)}});
    Define(op.out);
    UseFloats({op.x, op.scores, op.out});
  }

 private:
  int Current() const { return static_cast<int>(plan_.phases.size()) - 1; }
  RowSet RowsOf(Value value) const { return program_.shape(value).rows; }
  ArenaBuffer& Floats(Value value) { return plan_.buffers[value.id].floats; }
  ArenaBuffer& Blocks(Value value) { return plan_.buffers[value.id].blocks; }

  template <typename Op>
  Rounding Rounds(const Op& op) const {
    if (!op.eight_bits_suffice || precision_ == Precision::kExact) return Rounding::kNone;
    return kernels_.multiply_bounded != nullptr ? Rounding::kToBounded : Rounding::kToEightBits;
  }

  // They read the form of the input that their matrix does.
  const UpdateSet* AddUpdates(const Updates& updates, const PackedMatrix* matrix) {
    return weights_.updates().Add(updates, /*compact=*/ReadsBlocks(*matrix, precision_));
  }

  // The current phase if it is of this kind, else a new one.
  template <typename Work>
  Work& Continue(RowSet rows) {
    if (plan_.phases.empty() || plan_.phases.back().rows != rows ||
        !std::holds_alternative<Work>(plan_.phases.back().work)) {
      plan_.phases.push_back({rows, Work{}});
    }
    return std::get<Work>(plan_.phases.back().work);
  }

  void Define(Value value) { Floats(value).first_phase = Blocks(value).first_phase = Current(); }

  void Use(ArenaBuffer& buffer, Value value, int phase) {
    const int width = program_.shape(value).width;
    buffer.stride = &buffer == &Floats(value) ? FloatStride(width) : BlockStride(width);
    buffer.Reach(phase);
  }

  void UseFloats(const std::vector<Value>& values) {
    for (const Value value : values) Use(Floats(value), value, Current());
  }

  void AddRowOp(RowPhase::Op op, Value out) {
    Continue<RowPhase>(RowsOf(out)).ops.push_back(op);
    Define(out);
    UseFloats(operands_);
    UseFloats({out});
  }

  // For an operation that reads earlier rows too, which must all be done.
  void AddLookingBack(RowPhase::Op op, Value out) {
    plan_.phases.push_back({RowsOf(out), RowPhase{}});
    AddRowOp(op, out);
  }

  // Has a value's blocks made where the value is, if that phase can, and else in a row phase now.
  void ProvideBlocks(Value value) {
    if (Blocks(value).stride != 0) return;
    auto& maker = plan_.phases[Floats(value).first_phase].work;
    if (auto* rows = std::get_if<RowPhase>(&maker)) {
      rows->ops.emplace_back(Quantize{value});
    } else if (!IsGatedProduct(std::get_if<CpuProductPhase>(&maker), value)) {
      Continue<RowPhase>(RowsOf(value)).ops.emplace_back(Quantize{value});
      UseFloats({value});
      Blocks(value).first_phase = Current();
    }
    Use(Blocks(value), value, Blocks(value).first_phase);
  }

  static bool IsGatedProduct(const CpuProductPhase* phase, Value value) {
    return phase != nullptr && std::ranges::any_of(phase->ops, [&](const CpuProductPhase::Op& op) {
             return op.out.id == value.id && op.up != nullptr;
           });
  }

  void AddProduct(const CpuProductPhase::Op& op) {
    const PackedMatrix* up = op.up != nullptr ? op.up : op.matrix;
    if (ReadsBlocks(*op.matrix, precision_) || ReadsBlocks(*up, precision_)) ProvideBlocks(op.x);
    if (Floats(op.x).first_phase == Current())
      plan_.phases.push_back({RowsOf(op.x), CpuProductPhase{}});
    Continue<CpuProductPhase>(RowsOf(op.x)).ops.push_back(op);
    for (const PackedMatrix* matrix : {op.matrix, up}) {
      Use(ReadsBlocks(*matrix, precision_) ? Blocks(op.x) : Floats(op.x), op.x, Current());
    }
    Define(op.out);
  }

  const Program& program_;
  Precision precision_;
  const KernelTable& kernels_;
  Weights& weights_;
  Plan plan_;
  std::vector<Value> operands_;  // Of the operation being added.
};

double Size(const PackedMatrix* matrix) {
  return matrix != nullptr ? static_cast<double>(matrix->rows) * matrix->cols : 0;
}

}  // namespace

Plan MakePlan(const Program& program, Precision precision, const KernelTable& kernels,
              Weights& weights) {
  return Planner(program, precision, kernels, weights).Finish();
}

BufferPlaces PlaceBuffers(const Program& program, const Plan& plan, StepSize size) {
  BufferPlaces placed{plan.buffers};
  Arena shared;
  Arena per_thread;
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    const int rows = program.values[id].rows == RowSet::kAll ? size.rows : size.wanted;
    for (ArenaBuffer* buffer : {&placed.buffers[id].floats, &placed.buffers[id].blocks}) {
      if (buffer->stride == 0) continue;
      buffer->per_thread = buffer->first_phase == buffer->last_phase &&
                           std::holds_alternative<RowPhase>(plan.phases[buffer->first_phase].work);
      (buffer->per_thread ? per_thread : shared)
          .Add(*buffer, buffer->stride * (buffer->per_thread ? 1 : rows), buffer->offset);
    }
  }
  placed.shared_bytes = shared.Place();
  placed.thread_bytes = per_thread.Place();
  return placed;
}

double MultiplyAddsPerRow(const Program& program, const CpuPhase& phase, const Step& step) {
  double total = 0;
  if (const auto* products = std::get_if<CpuProductPhase>(&phase.work)) {
    for (const CpuProductPhase::Op& op : products->ops) total += Size(op.matrix) + Size(op.up);
  } else if (const auto* routed = std::get_if<ExpertPhase>(&phase.work)) {
    const PackedExpert& expert = routed->set.experts.front();
    total = routed->set.active * (Size(expert.gate) + Size(expert.up) + Size(expert.down));
  } else if (const auto* paged = std::get_if<CpuAttentionPhase>(&phase.work)) {
    const Interval seen = step.rows.back().visible[program.kv[paged->op->kv.slot].kind];
    total = 2.0 * program.shape(paged->op->q).width * (seen.end - seen.begin);
  } else if (const auto* mutual = std::get_if<MutualAttentionPhase>(&phase.work)) {
    total = 2.0 * program.shape(mutual->op->q).width * static_cast<double>(step.rows.size());
  }
  return total;
}

}  // namespace culet::cpu
