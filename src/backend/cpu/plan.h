// A program as the CPU runs it: a list of phases, each one round of tasks for the threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/experts.h"
#include "backend/cpu/weights.h"
#include "backend/plan/arena.h"
#include "backend/program.h"

namespace culet::cpu {

// Where one form of a value lies.
struct ArenaBuffer : Lifetime {
  size_t stride = 0;  // 0: nothing needs this form.
  size_t offset = 0;
  // Made and used up within one task, so each thread has one row of it, which stays in its cache.
  bool per_thread = false;
};

struct ValueBuffers {
  ArenaBuffer floats;
  ArenaBuffer blocks;
};

// Makes a value's ActivationBlocks from its floats.
struct Quantize {
  Value x;
};

// Row-wise operations that follow one another: a task takes one row through them all.
struct RowPhase {
  using Op = std::variant<const op::Input*, const op::Lookup*, const op::Angles*, const op::Norm*,
                          const op::Affine*, const op::Clamp*, const op::GeluGate*, const op::Add*,
                          const op::Rotate*, const op::StoreKv*, const op::PoolRows*,
                          const op::SelectRows*, const op::Activate*, const op::MaskedRelu*,
                          const op::StridedConvolution*, const op::CausalConvolution*,
                          const op::BandedAttention*, const op::Choose*, Quantize>;
  std::vector<Op> ops;
};

// Products that do not depend on one another.
struct CpuProductPhase {
  struct Op {
    const PackedMatrix* matrix = nullptr;
    const PackedMatrix* up = nullptr;
    Value x;
    Value out;
    std::optional<GateBounds> bounds;
    const UpdateSet* updates = nullptr;
    const UpdateSet* up_updates = nullptr;
    int needed_by = kEveryRow;
  };
  std::vector<Op> ops;
};

struct CpuAttentionPhase {
  const op::Attention* op = nullptr;
};

struct MutualAttentionPhase {
  const op::MutualAttention* op = nullptr;
};

struct CallPhase {
  const op::Call* op = nullptr;
};

struct ExpertPhase {
  const op::RoutedExperts* op = nullptr;
  ExpertSet set;
};

// The matrices of a phase of products, which lie together from the first one's data on.
struct PhaseWeights {
  const PackedMatrix* first = nullptr;
  uint32_t unit_bytes = 0;  // On average.
  uint32_t units = 0;
};

struct CpuPhase {
  RowSet rows = RowSet::kAll;
  std::variant<RowPhase, CpuProductPhase, CpuAttentionPhase, MutualAttentionPhase, ExpertPhase,
               CallPhase>
      work;
  PhaseWeights next_weights;  // Of the next products, unless experts come first.
};

// It points into its program.
struct Plan {
  std::vector<CpuPhase> phases;
  std::vector<ValueBuffers> buffers;  // By Value::id; not yet placed.
};

// Adds the program's matrices to `weights`.
Plan MakePlan(const Program& program, Precision precision, const KernelTable& kernels,
              Weights& weights);

// Where a plan's buffers lie, for steps up to some size.
struct BufferPlaces {
  std::vector<ValueBuffers> buffers;  // By Value::id.
  size_t shared_bytes = 0;
  size_t thread_bytes = 0;
};

BufferPlaces PlaceBuffers(const Program& program, const Plan& plan, StepSize size);

// For one row of a phase; in paged attention, for the step's last. 0 for row operations.
double MultiplyAddsPerRow(const Program& program, const CpuPhase& phase, const Step& step);

}  // namespace culet::cpu
