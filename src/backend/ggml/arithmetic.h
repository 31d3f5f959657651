// The operations on values that take more than one of ggml's.
#pragma once

#include <ggml-backend.h>

#include "backend/program.h"

namespace culet::ggml {

// What a product reads: the true rows are `rows` times `factors`, if there are any.
struct ProductInput {
  ggml_tensor* rows = nullptr;
  ggml_tensor* factors = nullptr;  // [1, ...]
};

// Summing in float32 is not enough. Metal and Vulkan round a product's input to float16, and so do
// CUDA and ggml's CPU for the scales and sums of its 8-bit blocks. This brings each row to a root
// mean square of 1.
ProductInput Guard(ggml_context* ctx, ggml_tensor* x);

// On lavapipe, ggml leaves part of a product unwritten if both operands have more rows than this.
inline constexpr int64_t kRowsOfSoundTiles = 64;
bool IsLavapipe(ggml_backend_t backend);

// matrix . x, as a batch of products that are too short for that fault. They take only ggml's
// smallest tile, which lavapipe compiles in a fraction of the time of the next.
ggml_tensor* ProductInShortRuns(ggml_context* ctx, ggml_tensor* matrix, ProductInput x);

// matrix . x, or with `chosen` [active, rows], that of each chosen matrix of a stack.
ggml_tensor* Product(ggml_context* ctx, ggml_tensor* matrix, ProductInput x,
                     ggml_tensor* chosen = nullptr);

// gelu(gate) * x
ggml_tensor* GeluGate(ggml_context* ctx, ggml_tensor* gate, ggml_tensor* x, bool exact);

// Of a tensor that nothing else reads.
ggml_tensor* Within(ggml_context* ctx, ggml_tensor* x, Bounds bounds);

// `heads` is [head_dim, axes, heads / axes, rows] and `angles` [2 pairs, axes, 1, rows].
ggml_tensor* RotateByAngles(ggml_context* ctx, ggml_tensor* heads, ggml_tensor* angles);
// `heads` is [head_dim, heads, rows], and pair i turns by position / divisors[i].
ggml_tensor* RotateByPositions(ggml_context* ctx, ggml_tensor* heads, ggml_tensor* positions,
                               ggml_tensor* divisors);

struct ExpertWeights {
  ggml_tensor* gate = nullptr;  // Each [cols, rows, experts].
  ggml_tensor* up = nullptr;
  ggml_tensor* down = nullptr;
  ggml_tensor* scales = nullptr;  // [experts]
};

// op::RoutedExperts, for x [width, rows]. ggml's sort is not stable, so of two experts with the
// very same score it may take either.
ggml_tensor* MixExperts(ggml_context* ctx, ggml_cgraph* graph, const ExpertWeights& weights,
                        ProductInput x, ggml_tensor* scores, int active, bool guarded, bool exact);

}  // namespace culet::ggml
