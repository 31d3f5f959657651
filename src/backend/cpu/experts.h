// Routed experts, batched by expert so that each one's weights are read once in a step.
#pragma once

#include <span>
#include <vector>

#include "backend/cpu/products.h"

namespace culet::cpu {

struct PackedExpert {
  const PackedMatrix* gate = nullptr;
  const PackedMatrix* up = nullptr;
  const PackedMatrix* down = nullptr;
  float scale = 1;
  const UpdateSet* gate_updates = nullptr;
  const UpdateSet* up_updates = nullptr;
  const UpdateSet* down_updates = nullptr;
};

// One layer's experts. All have the same shapes.
struct ExpertSet {
  std::vector<PackedExpert> experts;
  int active = 0;
};

class ExpertRunner {
 public:
  ExpertRunner(const KernelTable& kernels, Precision precision, ProductRunner& products)
      : kernels_(kernels), precision_(precision), products_(products) {}

  size_t SharedScratchBytes(const ExpertSet& set, int max_rows) const;

  struct Call {
    const ExpertSet& set;
    RowSpan x;
    RowSpan scores;
    RowSpan out;
    int rows;
    const int* adapters;  // By row.
    std::byte* shared_scratch;
    RowSpan thread_scratch;
  };
  void Run(const Call& call, ThreadPool& pool);

  // Of the latest call: how many experts had any row.
  int experts_used() const { return static_cast<int>(batch_.size()); }

 private:
  struct Choice {
    int expert = 0;
    float weight = 0;
    int slot = 0;  // Its row in the buffers, which are sorted by expert.
  };

  // Rows by slot.
  struct Buffers {
    Activations in;
    Activations inner;
    RowSpan out;
    RowSpan reduced;  // For updates to the gate, and then to the down matrix.
    RowSpan up_reduced;
    size_t bytes = 0;
  };

  Buffers LayOut(const ExpertSet& set, int slots, std::byte* memory) const;
  static void Route(const ExpertSet& set, const float* scores, Choice* choices);
  void AssignSlots(const ExpertSet& set);
  std::span<const Choice> ChoicesOf(const ExpertSet& set, int row) const {
    return std::span(choices_).subspan(row * set.active, set.active);
  }
  void Distribute(const Call& call, const Activations& slots, int row) const;
  void MultiplyAll(const Call& call, const Buffers& buffers, bool down, ThreadPool& pool);

  const KernelTable& kernels_;
  Precision precision_;
  ProductRunner& products_;
  std::vector<Choice> choices_;  // [rows][active], best first.
  std::vector<int> slot_ends_;   // By expert.
  std::vector<int> adapters_;    // By slot.
  std::vector<Product> batch_;
};

}  // namespace culet::cpu
