// The three routes of attention, as ggml's operations.
#pragma once

#include <ggml-backend.h>

#include "backend/device/step_shape.h"

namespace culet::ggml {

// Each [heads * head_dim, positions, sequences], contiguous.
struct KeysAndValues {
  ggml_tensor* keys = nullptr;
  ggml_tensor* values = nullptr;
};

struct AttentionOperands {
  ggml_tensor* queries = nullptr;     // [heads * head_dim, height, sequences], contiguous.
  KeysAndValues kv;                   // On the paged route, the whole cache.
  ggml_tensor* cache_rows = nullptr;  // [positions, sequences], for the paged route.
  ggml_tensor* mask = nullptr;        // [positions, height, 1, sequences], or null for none.
  int head_dim = 0;
  float scale = 1;
};

// The `cache_rows` of a cache, in its own type.
KeysAndValues Gather(ggml_context* ctx, ggml_backend_t backend, KeysAndValues cache,
                     ggml_tensor* cache_rows);

// Returns [head_dim, heads, height, sequences], contiguous, or null if this version of ggml lacks
// the route. On the fused routes that is the attention's own node.
ggml_tensor* Attend(ggml_context* ctx, device::AttentionRoute route,
                    const AttentionOperands& operands);

// Whether the device takes a route both for a stream and for a prompt.
bool CanAttend(ggml_backend_t backend, device::AttentionRoute route, const KvShape& kv,
               int query_heads);

}  // namespace culet::ggml
