// A program as the CPU runs it: a list of phases, each one round of tasks for the threads.
#pragma once

#include <cstddef>
#include <variant>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/experts.h"
#include "backend/cpu/weights.h"
#include "backend/program.h"

namespace culet::cpu {

// Where one form of a value lies.
struct Buffer {
  size_t stride = 0;  // 0: nothing needs this form.
  size_t offset = 0;
  // Made and used up within one task, so each thread has one row of it, which stays in its cache.
  bool per_thread = false;
  int first_phase = -1;
  int last_phase = -1;
};

struct ValueBuffers {
  Buffer floats;
  Buffer blocks;
};

// Makes a value's ActivationBlocks from its floats.
struct Quantize {
  Value x;
};

// Row-wise operations that follow one another: a task takes one row through them all.
struct RowPhase {
  using Op = std::variant<const op::Lookup*, const op::Angles*, const op::Norm*,
                          const op::GeluGate*, const op::Add*, const op::Rotate*,
                          const op::StoreKv*, const op::SelectRows*, Quantize>;
  std::vector<Op> ops;
};

// Products that do not depend on one another.
struct ProductPhase {
  struct Op {
    const PackedMatrix* matrix = nullptr;
    const PackedMatrix* up = nullptr;
    Value x;
    Value out;
  };
  std::vector<Op> ops;
};

struct AttentionPhase {
  const op::Attention* op = nullptr;
};

struct ExpertPhase {
  const op::RoutedExperts* op = nullptr;
  ExpertSet set;
};

struct Phase {
  RowSet rows = RowSet::kAll;
  std::variant<RowPhase, ProductPhase, AttentionPhase, ExpertPhase> work;
};

// It points into its program.
struct Plan {
  std::vector<Phase> phases;
  std::vector<ValueBuffers> buffers;  // By Value::id.
  size_t shared_bytes = 0;
  size_t thread_bytes = 0;
};

// Adds the program's matrices to `weights`.
Plan MakePlan(const Program& program, const BackendOptions& options, Weights& weights);

}  // namespace culet::cpu
