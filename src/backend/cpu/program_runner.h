// Runs one program's phases, on threads and pages that it shares with a back end's other programs.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/attention.h"
#include "backend/cpu/mutual_attention.h"
#include "backend/cpu/plan.h"
#include "backend/cpu/profile.h"
#include "base/memory.h"

namespace culet::cpu {

// What all the runners of a back end share.
struct Workshop {
  const BackendOptions options;
  const KernelTable& kernels;
  const AttentionKernels& attention_kernels;
  KvPages pages;
  Profile profile;
  std::optional<ThreadPool> pool;  // Once the back end is loaded.
};

// A program with its plan and weights, which a twin shares.
struct PlannedProgram {
  PlannedProgram(Program source, const Workshop& workshop);

  const Program program;
  Weights weights;
  const Plan plan;
  std::map<Rope, std::vector<double>> frequencies;
};

class ProgramRunner final : public Companion {
 public:
  // With weights of its own.
  ProgramRunner(Workshop& workshop, Program program, PackedCopy packed_copy);

  std::unique_ptr<Companion> MakeTwin() const;
  const AttentionCounters& attention_counters() const { return attention_.counters(); }

  size_t WeightBytes() const override;
  size_t ScratchBytes(StepSize size) const override { return LayOut(size).bytes(); }
  bool ContinueLoading(Deadline deadline) override;
  void Reserve(StepSize size) override;
  void Start(const Step& step) override;
  bool Continue(Deadline deadline) override;

 private:
  // Scratch is each thread's own, then what one phase at a time may use, then the values' buffers.
  struct Layout {
    StepSize size;
    BufferPlaces placement;
    size_t thread_bytes = 0;
    size_t phase_offset = 0;
    size_t buffers_offset = 0;

    size_t bytes() const { return buffers_offset + placement.shared_bytes; }
  };

  struct Needs {
    size_t thread_bytes = 0;
    size_t phase_bytes = 0;
  };

  // Some rows of a phase: row first + i of its values is step.rows[rows[i]].
  struct Slice {
    int first = 0;
    std::span<const int> rows;

    int count() const { return static_cast<int>(rows.size()); }
  };

  ProgramRunner(Workshop& workshop, std::shared_ptr<PlannedProgram> planned,
                std::optional<PackedCopy> packed_copy);

  std::span<float> OutputRow(int row, int output) override;

  Layout LayOut(StepSize size) const;
  Needs NeedsOf(const CpuPhase& phase, int rows) const;
  int QueryHeads(const op::Attention& op) const;
  MutualAttentionRunner RunnerOf(const op::MutualAttention& op, int rows) const;
  int SliceRows(const CpuPhase& phase, Deadline deadline) const;

  const int* AdaptersOf(Slice slice);
  void RunSlice(const CpuPhase& phase, Slice slice);
  void RunPhase(const RowPhase& phase, Slice slice);
  void RunPhase(const CpuProductPhase& phase, Slice slice);
  void RunPhase(const CpuAttentionPhase& phase, Slice slice);
  void RunPhase(const MutualAttentionPhase& phase, Slice slice);
  void RunPhase(const ExpertPhase& phase, Slice slice);
  void RunPhase(const CallPhase& phase, Slice slice);

  RowSpan ThreadScratch() const { return {scratch_.data(), layout_.thread_bytes}; }
  std::byte* PhaseScratch() const { return scratch_.data() + layout_.phase_offset; }
  std::byte* Buffers() const { return scratch_.data() + layout_.buffers_offset; }
  Activations Forms(Value value, int first_row) const;
  RowSpan Floats(Value value, int first_row) const { return Forms(value, first_row).floats; }

  Workshop& workshop_;
  const std::shared_ptr<PlannedProgram> planned_;
  const Program& program_;
  const std::optional<PackedCopy> packed_copy_;  // Absent if the weights are another's.
  ProductRunner products_;
  ExpertRunner experts_;
  AttentionRunner attention_;

  Layout layout_;
  Region scratch_;
  std::vector<int> all_rows_;  // 0, 1, 2, ...
  std::vector<Product> batch_;
  std::vector<int> adapters_;  // Of a slice's rows.

  const Step* step_ = nullptr;  // Null unless one is unfinished.
  size_t next_phase_ = 0;
  int next_row_ = 0;
};

}  // namespace culet::cpu
