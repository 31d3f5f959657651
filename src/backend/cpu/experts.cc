#include "backend/cpu/experts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace culet::cpu {

// With null `memory`, only measures.
ExpertRunner::Buffers ExpertRunner::LayOut(const ExpertSet& set, int slots,
                                           std::byte* memory) const {
  Buffers buffers;
  const auto place = [&](RowSpan& span, size_t stride) {
    if (span.stride != 0) return;
    span = {memory != nullptr ? memory + buffers.bytes : nullptr, stride};
    buffers.bytes += stride * slots;
  };
  const auto place_input = [&](Activations& in, const PackedMatrix& matrix) {
    if (ReadsBlocks(matrix, precision_)) return place(in.blocks, BlockStride(matrix.cols));
    place(in.floats, FloatStride(matrix.cols));
  };
  size_t reduced_bytes = 0;
  for (const PackedExpert& expert : set.experts) {
    reduced_bytes = std::max({reduced_bytes, ReducedBytes(expert.gate_updates),
                              ReducedBytes(expert.up_updates), ReducedBytes(expert.down_updates)});
    place_input(buffers.in, *expert.gate);
    place_input(buffers.in, *expert.up);
    place_input(buffers.inner, *expert.down);
  }
  place(buffers.out, FloatStride(set.experts.front().down->rows));
  place(buffers.reduced, reduced_bytes);
  place(buffers.up_reduced, reduced_bytes);
  return buffers;
}

size_t ExpertRunner::SharedScratchBytes(const ExpertSet& set, int max_rows) const {
  return LayOut(set, max_rows * set.active, nullptr).bytes;
}

void ExpertRunner::Route(const ExpertSet& set, const float* scores, Choice* choices) {
  int chosen = 0;
  float poison = 0;  // NaN if any score is not finite, chosen or not.
  for (int expert = 0; expert < std::ssize(set.experts); ++expert) {
    poison += scores[expert] * 0;
    int rank = chosen;
    while (rank > 0 && scores[expert] > scores[choices[rank - 1].expert]) --rank;
    if (rank == set.active) continue;
    chosen = std::min(chosen + 1, set.active);
    std::copy_backward(choices + rank, choices + chosen - 1, choices + chosen);
    choices[rank].expert = expert;
  }
  float total = poison;
  for (int rank = 0; rank < set.active; ++rank) {
    choices[rank].weight = std::exp(scores[choices[rank].expert] - scores[choices[0].expert]);
    total += choices[rank].weight;
  }
  for (int rank = 0; rank < set.active; ++rank) {
    choices[rank].weight = choices[rank].weight / total * set.experts[choices[rank].expert].scale;
  }
}

void ExpertRunner::AssignSlots(const ExpertSet& set) {
  slot_ends_.assign(set.experts.size(), 0);
  for (const Choice& choice : choices_) ++slot_ends_[choice.expert];
  std::exclusive_scan(slot_ends_.begin(), slot_ends_.end(), slot_ends_.begin(), 0);
  for (Choice& choice : choices_) choice.slot = slot_ends_[choice.expert]++;
}

// Puts a row in the slot of each of its experts.
void ExpertRunner::Distribute(const Call& call, const Activations& slots, int row) const {
  const int width = call.set.experts.front().gate->cols;
  const float* x = RowAt(call.x, row);
  const ActivationBlock* made = nullptr;
  for (const Choice& choice : ChoicesOf(call.set, row)) {
    if (slots.floats.data != nullptr) std::copy_n(x, width, RowAt(slots.floats, choice.slot));
    if (slots.blocks.data == nullptr) continue;
    auto* blocks = RowAt<ActivationBlock>(slots.blocks, choice.slot);
    if (made == nullptr) {
      kernels_.quantize(x, width, blocks);
      made = blocks;
    } else {
      std::copy_n(made, width / kBlock, blocks);
    }
  }
}

void ExpertRunner::MultiplyAll(const Call& call, const Buffers& buffers, bool down,
                               ThreadPool& pool) {
  batch_.clear();
  int first = 0;
  for (size_t i = 0; i < slot_ends_.size(); first = slot_ends_[i++]) {
    const int tokens = slot_ends_[i] - first;
    if (tokens == 0) continue;
    const PackedExpert& expert = call.set.experts[i];
    const Activations inner = RowsFrom(buffers.inner, first);
    const auto updated = [&](const UpdateSet* set, RowSpan reduced) {
      return UpdatedRows{set, &adapters_[first], RowsFrom(reduced, first)};
    };
    if (down) {
      batch_.push_back({expert.down,
                        nullptr,
                        inner,
                        tokens,
                        {RowsFrom(buffers.out, first)},
                        nullptr,
                        updated(expert.down_updates, buffers.reduced)});
    } else {
      batch_.push_back({expert.gate, expert.up, RowsFrom(buffers.in, first), tokens, inner, nullptr,
                        updated(expert.gate_updates, buffers.reduced),
                        updated(expert.up_updates, buffers.up_reduced)});
    }
  }
  products_.Run(batch_, pool, call.thread_scratch);
}

void ExpertRunner::Run(const Call& call, ThreadPool& pool) {
  const int active = call.set.active;
  const int width = call.set.experts.front().gate->cols;
  const Buffers buffers = LayOut(call.set, call.rows * active, call.shared_scratch);
  choices_.resize(static_cast<size_t>(call.rows) * active);

  pool.Run(call.rows, [&](int row, int) {
    Route(call.set, RowAt(call.scores, row), &choices_[row * active]);
  });
  AssignSlots(call.set);
  adapters_.resize(choices_.size());
  for (size_t i = 0; i < choices_.size(); ++i)
    adapters_[choices_[i].slot] = call.adapters[i / active];
  pool.Run(call.rows, [&](int row, int) { Distribute(call, buffers.in, row); });
  MultiplyAll(call, buffers, /*down=*/false, pool);
  MultiplyAll(call, buffers, /*down=*/true, pool);
  pool.Run(call.rows, [&](int row, int) {
    float* out = RowAt(call.out, row);
    std::fill_n(out, RoundUp(width, kBlock), 0.0F);
    for (const Choice& choice : ChoicesOf(call.set, row)) {
      kernels_.accumulate(RowAt(buffers.out, choice.slot), choice.weight, width, out);
    }
  });
}

}  // namespace culet::cpu
