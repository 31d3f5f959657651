#include "backend/ggml/attention.h"

#include "backend/ggml/tensors.h"
#include "backend/ggml/versions.h"

namespace culet::ggml {
namespace {

using device::AttentionRoute;

// ggml_get_rows() widens float16 to float32, but copies int32 as it is: so pairs go as those.
ggml_tensor* GatherOne(ggml_context* ctx, ggml_backend_t backend, ggml_tensor* cache,
                       ggml_tensor* cache_rows) {
  const int64_t width = cache->ne[0];
  ggml_tensor* list = Shaped(ctx, cache_rows, ggml_nelements(cache_rows), 1);
  if (cache->type == GGML_TYPE_F16 && width % 2 == 0) {
    ggml_tensor* pairs = ggml_get_rows(
        ctx, Reinterpret(ctx, cache, 0, GGML_TYPE_I32, {width / 2, cache->ne[1], 1, 1}), list);
    if (ggml_backend_supports_op(backend, pairs)) {
      return Reinterpret(ctx, pairs, 0, GGML_TYPE_F16,
                         {width, cache_rows->ne[0], cache_rows->ne[1], 1});
    }
  }
  ggml_tensor* rows = ggml_get_rows(ctx, cache, list);
  if (cache->type != GGML_TYPE_F32) rows = ggml_cast(ctx, rows, cache->type);
  return Shaped(ctx, rows, width, cache_rows->ne[0], cache_rows->ne[1]);
}

// [heads * head_dim, rows, sequences] as [head_dim, rows, heads, sequences].
ggml_tensor* ByHead(ggml_context* ctx, ggml_tensor* x, int head_dim) {
  return ggml_permute(ctx, Shaped(ctx, x, head_dim, x->ne[0] / head_dim, x->ne[1], x->ne[2]), 0, 2,
                      1, 3);
}

}  // namespace

KeysAndValues Gather(ggml_context* ctx, ggml_backend_t backend, KeysAndValues cache,
                     ggml_tensor* cache_rows) {
  return {GatherOne(ctx, backend, cache.keys, cache_rows),
          GatherOne(ctx, backend, cache.values, cache_rows)};
}

ggml_tensor* Attend(ggml_context* ctx, AttentionRoute route, const AttentionOperands& operands) {
  ggml_tensor* q = ByHead(ctx, operands.queries, operands.head_dim);
  ggml_tensor* k = ByHead(ctx, operands.kv.keys, operands.head_dim);
  ggml_tensor* v = ByHead(ctx, operands.kv.values, operands.head_dim);
  if (route == AttentionRoute::kPaged) {
    return AttendToRows(ctx, q, k, v, operands.mask, operands.cache_rows, operands.scale);
  }
  if (route == AttentionRoute::kGathered) {
    return SumInFloat32(ggml_flash_attn_ext(ctx, q, k, v, operands.mask, operands.scale, 0, 0));
  }
  ggml_tensor* scores = SumInFloat32(ggml_mul_mat(ctx, k, q));
  ggml_tensor* weights = ggml_soft_max_ext(ctx, scores, operands.mask, operands.scale, 0);
  ggml_tensor* mixed =
      SumInFloat32(ggml_mul_mat(ctx, ggml_cont(ctx, ggml_transpose(ctx, v)), weights));
  return ggml_cont(ctx, ggml_permute(ctx, mixed, 0, 2, 1, 3));
}

bool CanAttend(ggml_backend_t backend, AttentionRoute route, const KvShape& kv, int query_heads) {
  constexpr int kPositions = 256;
  const auto bytes_of = [backend](const ggml_tensor* node) {
    return ggml_backend_buft_get_alloc_size(ggml_backend_get_default_buffer_type(backend), node);
  };
  for (const int height : {1, 64}) {
    const ggml_context_ptr context = NewContext(64);
    ggml_context* ctx = context.get();
    const auto attend_within = [&](int cache_rows) {
      ggml_tensor* cache =
          ggml_new_tensor_2d(ctx, GGML_TYPE_F16, int64_t{kv.heads} * kv.head_dim, cache_rows);
      return Attend(
          ctx, route,
          {ggml_new_tensor_2d(ctx, GGML_TYPE_F32, int64_t{query_heads} * kv.head_dim, height),
           {cache, cache},
           ggml_new_tensor_1d(ctx, GGML_TYPE_I32, kPositions),
           ggml_new_tensor_2d(ctx, GGML_TYPE_F16, kPositions, height),
           kv.head_dim});
    };
    const ggml_tensor* node = attend_within(kPositions);
    if (node == nullptr || !ggml_backend_supports_op(backend, node)) return false;
    // Metal sets aside room for a copy of the whole cache. Scratch is measured before the cache has
    // its size, so the plan would miss that.
    if (route == AttentionRoute::kPaged &&
        bytes_of(attend_within(2 * kPositions)) > bytes_of(node)) {
      return false;
    }
  }
  return true;
}

}  // namespace culet::ggml
