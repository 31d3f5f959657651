// What stays on the device from step to step: weights and the KV cache.
#pragma once

#include <ggml-cpp.h>

#include <map>
#include <vector>

#include "backend/program.h"

namespace culet::ggml {

// Shapes in this folder are in ggml's order, with the contiguous dimension first.
class ResidentTensors {
 public:
  // Each [heads * head_dim, pages * kPagePositions].
  struct Cache {
    ggml_tensor* keys = nullptr;
    ggml_tensor* values = nullptr;
  };

  // Only describes the tensors. The program must outlive this, and stay where it is.
  ResidentTensors(const Program& program, PerKind<int> page_capacity);

  size_t WeightBytes() const;

  // Takes the device's memory and fills in the weights.
  void Load(ggml_backend_t device);
  // Takes none, but lets a graph be measured without these tensors counting as its scratch.
  void PretendToLoad(ggml_backend_t device);

  // [cols, rows], by the member of an operation that holds it. A member of the first expert stands
  // for that of them all: [cols, rows, experts].
  ggml_tensor* weight(const void* member) const { return weights_.at(member).tensor; }
  const Cache& cache(Kv kv) const { return caches_[kv.slot]; }

  // The row of a cache that holds a position. Fails if the table has no page for it.
  int32_t CacheRow(KvKind kind, std::span<const PageId> table, int position) const;

 private:
  struct Weight {
    std::vector<Tensor> stack;  // All of one shape.
    ggml_tensor* tensor = nullptr;
  };

  void AddWeights(const Operation& operation);

  PerKind<int> page_capacity_;
  std::map<const void*, Weight> weights_;
  std::vector<Cache> caches_;  // By Kv::slot.
  ggml_context_ptr context_;
  ggml_backend_buffer_ptr buffer_;
};

}  // namespace culet::ggml
