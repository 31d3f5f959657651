#include "backend/cpu/products.h"

#include <algorithm>

namespace culet::cpu {
namespace {

constexpr size_t kBlockCacheBytes = size_t{384} << 10;  // Of activations; fits any L2 with room.
constexpr int kTokenMultiple = 12;                      // Whole tiles of 2, 3, 4 or 6 tokens.
constexpr int kMinBlockTokens = 24;
// Each block unpacks the panels again, which costs more than reading activations from a farther
// cache.
constexpr int kMinPanelBlockTokens = 96;
constexpr int kMaxBlockTokens = 192;
// Pairs make longer tasks. With fewer than this for each core, waiting costs more than they save.
constexpr int kMinPairTasks = 6;
constexpr size_t kUnitRowBytes = kBlock * sizeof(float);
constexpr size_t kUnitBytes = kMaxBlockTokens * kUnitRowBytes;

bool HaveOneLayout(const PackedMatrix& a, const PackedMatrix& b) {
  return a.coding == b.coding && a.format == b.format && a.has_multipliers == b.has_multipliers &&
         a.span_blocks == b.span_blocks && std::ranges::equal(a.levels, b.levels);
}

bool UnpacksToBytes(Coding coding) {
  return coding == Coding::k8 || coding == Coding::k8Offset || coding == Coding::k4Table ||
         coding == Coding::k4HalfTable;
}

RowSpan UnitOf(RowSpan rows, int unit, size_t unit_bytes = kUnitRowBytes) {
  return {rows.data != nullptr ? rows.data + unit * unit_bytes : nullptr, rows.stride};
}

}  // namespace

bool ProductRunner::UsesPanels(const PackedMatrix& matrix, int tokens) const {
  return kernels_.multiply_by_panels != nullptr && tokens >= kernels_.min_panel_tokens &&
         ReadsBlocks(matrix, precision_) && matrix.coding != Coding::kBounded &&
         !(kernels_.panels_refuse_bytes && UnpacksToBytes(matrix.coding));
}

// Where a strip is a whole unit, a panel takes two: neighbours, or a gate's and the up's after it.
bool ProductRunner::CanPair(const Product& product) const {
  return kernels_.strip_rows == kBlock && UsesPanels(*product.matrix, product.tokens) &&
         (product.up == nullptr || HaveOneLayout(*product.matrix, *product.up));
}

bool ProductRunner::RoundsToBf16(const PackedMatrix& matrix) const {
  return precision_ == Precision::kFast && kernels_.multiply_bf16 != nullptr &&
         matrix.coding == Coding::kFloat && matrix.format == Format::kBf16;
}

// A gate's unit and an up's, and then a block of rewritten activations or a dequantised strip.
size_t ProductRunner::ThreadScratchBytes(const PackedMatrix& matrix) const {
  const size_t cols = RoundUp(matrix.cols, kBlock);
  if (RoundsToBf16(matrix)) {
    return 2 * kUnitBytes + std::max(2 * kBlockCacheBytes, 2 * cols * kMinBlockTokens);
  }
  if (matrix.coding == Coding::kBounded) {
    return 2 * kUnitBytes + std::max(kBlockCacheBytes, BlockStride(matrix.cols) * kMinBlockTokens);
  }
  const bool dequantizes = matrix.coding != Coding::kFloat && !ReadsBlocks(matrix, precision_);
  return 2 * kUnitBytes + (dequantizes ? sizeof(float) * kernels_.strip_rows * cols : 0);
}

int ProductRunner::BlockTokens(const Product& product, bool paired) const {
  const PackedMatrix& matrix = *product.matrix;
  const size_t row_bytes = ReadsBlocks(matrix, precision_)
                               ? BlockStride(matrix.cols)
                               : FloatStride(matrix.cols) / (RoundsToBf16(matrix) ? 2 : 1);
  const int fitting = static_cast<int>(kBlockCacheBytes / row_bytes);
  const int least = paired ? kMinPanelBlockTokens : kMinBlockTokens;
  const int most = std::clamp(fitting / kTokenMultiple * kTokenMultiple, least, kMaxBlockTokens);
  const int blocks = std::max(DivideUp(product.tokens, most), 1);
  return RoundUp(std::max(DivideUp(product.tokens, blocks), 1), kTokenMultiple);
}

void ProductRunner::Multiply(const PackedMatrix& matrix, int unit, const Activations& in,
                             int tokens, RowSpan out, std::byte* scratch, Rounded& rounded) const {
  const auto rewritten = [&](RowSpan source, auto rewrite) {
    if (rounded.source != source.data || rounded.tokens != tokens) {
      rewrite(source, tokens, matrix.cols, scratch + 2 * kUnitBytes);
      rounded = {source.data, tokens};
    }
    return scratch + 2 * kUnitBytes;
  };
  if (matrix.coding == Coding::kBounded) {
    kernels_.multiply_bounded(matrix, unit, rewritten(in.blocks, kernels_.lift_blocks), tokens,
                              out);
  } else if (kernels_.strip_rows < kBlock && UsesPanels(matrix, tokens)) {
    kernels_.multiply_by_panels(matrix, unit, in.blocks, tokens, out);
  } else if (ReadsBlocks(matrix, precision_)) {
    kernels_.multiply_quantized(matrix, unit, in.blocks, tokens, out);
  } else if (RoundsToBf16(matrix)) {
    kernels_.multiply_bf16(matrix, unit, rewritten(in.floats, kernels_.round_to_bf16), tokens, out);
  } else {
    kernels_.multiply_float(matrix, unit, in.floats, tokens, out,
                            reinterpret_cast<float*>(scratch + 2 * kUnitBytes));
  }
}

void ProductRunner::RunTask(const Product& product, Task task, std::byte* scratch,
                            Rounded& rounded) {
  const auto [unit, units, first, tokens, paired] = task;
  const Activations in = RowsFrom(product.in, first);
  const Activations out = RowsFrom(product.out, first);
  const bool is_gated = product.up != nullptr;
  const RowSpan sums = is_gated ? RowSpan{scratch, 2 * kUnitRowBytes} : UnitOf(out.floats, unit);

  struct Part {
    const PackedMatrix* matrix;
    const UpdatedRows* updated;
    int unit;
    RowSpan sums;
  };
  const Part both[2] = {{product.matrix, &product.updates, unit, sums},
                        is_gated
                            ? Part{product.up, &product.up_updates, unit, UnitOf(sums, 1)}
                            : Part{product.matrix, &product.updates, unit + 1, UnitOf(sums, 1)}};
  const std::span parts(both, is_gated ? 2 : units);

  for (const Part& part : parts) {
    if (part.updated->set != nullptr) updates_.Begin(*part.updated, part.unit, first, tokens);
  }
  if (paired && parts.size() == 2 && tokens >= kernels_.min_panel_tokens) {
    kernels_.multiply_by_panels(*product.matrix, unit, in.blocks, tokens, sums);
  } else {
    for (const Part& part : parts) {
      Multiply(*part.matrix, part.unit, in, tokens, part.sums, scratch, rounded);
    }
  }
  for (const Part& part : parts) {
    if (part.updated->set != nullptr)
      updates_.Add(*part.updated, part.unit, first, tokens, part.sums);
  }
  if (!is_gated) return;
  kernels_.finish_gated_unit(reinterpret_cast<float*>(scratch), product.bounds, tokens,
                             UnitOf(out.floats, unit),
                             UnitOf(out.blocks, unit, sizeof(ActivationBlock)));
}

// Returns how many there are.
int ProductRunner::CutIntoTasks(std::span<const Product> products, bool allows_pairs) {
  tasks_.clear();
  int total = 0;
  for (const Product& product : products) {
    const bool paired = allows_pairs && CanPair(product);
    const int run_units = paired && product.up == nullptr ? 2 : 1;
    const int runs = DivideUp(product.matrix->rows, run_units * kBlock);
    const Tasks& tasks =
        tasks_.emplace_back(Tasks{total, runs, run_units, BlockTokens(product, paired), paired});
    total += runs * DivideUp(product.tokens, tasks.block_tokens);
  }
  return total;
}

void ProductRunner::Run(std::span<const Product> products, ThreadPool& pool, RowSpan scratch) {
  rounded_.assign(pool.threads(), {});
  updates_.Clear();
  for (const Product& product : products) {
    updates_.Expect(product.updates, product.in, product.tokens);
    updates_.Expect(product.up_updates, product.in, product.tokens);
  }
  int total = CutIntoTasks(products, /*allows_pairs=*/true);
  if (cores_ > 1 && total < kMinPairTasks * cores_)
    total = CutIntoTasks(products, /*allows_pairs=*/false);
  pool.Run(total, [&](int task, int thread) {
    const auto tasks = std::ranges::upper_bound(tasks_, task, {}, &Tasks::first) - 1;
    const Product& product = products[tasks - tasks_.begin()];
    const int index = task - tasks->first;
    const int unit = index % tasks->runs * tasks->run_units;
    const int first = index / tasks->runs * tasks->block_tokens;
    RunTask(product,
            {unit, std::min(tasks->run_units, DivideUp(product.matrix->rows, kBlock) - unit), first,
             std::min(tasks->block_tokens, product.tokens - first), tasks->paired},
            RowAt<std::byte>(scratch, thread), rounded_[thread]);
  });
}

}  // namespace culet::cpu
