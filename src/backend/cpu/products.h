// Matrix products, cut into tasks.
#pragma once

#include <span>
#include <vector>

#include "backend/cpu/kernel_table.h"
#include "backend/cpu/rows.h"
#include "backend/cpu/updates.h"
#include "backend/precision.h"
#include "base/thread_pool.h"

namespace culet::cpu {

// out = matrix . in, or with `up`, gelu(matrix . in) * (up . in). Only that can make `out.blocks`.
struct Product {
  const PackedMatrix* matrix = nullptr;
  const PackedMatrix* up = nullptr;
  Activations in;
  int tokens = 0;
  Activations out;
  const GateBounds* bounds = nullptr;
  UpdatedRows updates;
  UpdatedRows up_updates;
};

// Which form of its input a matrix reads.
inline bool ReadsBlocks(const PackedMatrix& matrix, Precision precision) {
  return precision == Precision::kFast && matrix.coding != Coding::kFloat;
}

class ProductRunner {
 public:
  // `cores` is how many there must be tasks for. It changes no result.
  ProductRunner(const KernelTable& kernels, Precision precision, int cores)
      : kernels_(kernels), precision_(precision), cores_(cores), updates_(kernels) {}

  // What each thread needs for products with this matrix.
  size_t ThreadScratchBytes(const PackedMatrix& matrix) const;

  // Runs independent products as one phase. `scratch` has a row for each thread.
  void Run(std::span<const Product> products, ThreadPool& pool, RowSpan scratch);

 private:
  // A product's tasks are its blocks of tokens times its runs of units, runs fastest: a thread
  // keeps one block of activations in its cache while the weights stream past.
  struct Tasks {
    int first = 0;
    int runs = 0;
    int run_units = 1;
    int block_tokens = 0;
    bool paired = false;  // Two units share a panel.
  };

  // Some units of a product, for some tokens.
  struct Task {
    int unit;
    int units;
    int first;
    int tokens;
    bool paired;
  };

  // Which activations a thread's scratch holds, rounded to BF16 or lifted. Its next tasks mostly
  // want the same.
  struct alignas(64) Rounded {
    const std::byte* source = nullptr;
    int tokens = 0;
  };

  bool RoundsToBf16(const PackedMatrix& matrix) const;
  bool UsesPanels(const PackedMatrix& matrix, int tokens) const;
  bool CanPair(const Product& product) const;
  int BlockTokens(const Product& product, bool paired) const;
  int CutIntoTasks(std::span<const Product> products, bool allows_pairs);
  void Multiply(const PackedMatrix& matrix, int unit, const Activations& in, int tokens,
                RowSpan out, std::byte* scratch, Rounded& rounded) const;
  void RunTask(const Product& product, Task task, std::byte* scratch, Rounded& rounded);

  const KernelTable& kernels_;
  Precision precision_;
  int cores_;
  UpdateRunner updates_;
  std::vector<Tasks> tasks_;      // By product.
  std::vector<Rounded> rounded_;  // By thread.
};

}  // namespace culet::cpu
