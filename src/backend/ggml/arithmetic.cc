#include "backend/ggml/arithmetic.h"

#include <string_view>
#include <vector>

#include "backend/ggml/tensors.h"
#include "backend/ggml/versions.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace culet::ggml {
namespace {

// Channels [first, first + count) of each run.
ggml_tensor* Channels(ggml_context* ctx, ggml_tensor* runs, int64_t first, int64_t count) {
  return ggml_view_4d(ctx, runs, count, runs->ne[1], runs->ne[2], runs->ne[3], runs->nb[1],
                      runs->nb[2], runs->nb[3], first * runs->nb[0]);
}

}  // namespace

ProductInput Guard(ggml_context* ctx, ggml_tensor* x) {
  constexpr float kLeastSquare = 1e-20F;  // For a row of zeros.
  ggml_tensor* squares = ggml_sum_rows(ctx, ggml_sqr(ctx, x));
  ggml_tensor* root =
      ggml_sqrt(ctx, ggml_scale_bias(ctx, squares, 1 / static_cast<float>(x->ne[0]), kLeastSquare));
  return {ggml_div(ctx, x, root), root};
}

ggml_tensor* Product(ggml_context* ctx, ggml_tensor* matrix, ProductInput x, ggml_tensor* chosen) {
  ggml_tensor* rows = x.rows;
  if (matrix->ne[0] == 2 * rows->ne[0]) rows = ggml_concat(ctx, rows, rows, 0);  // Two terms.
  if (matrix->ne[0] != rows->ne[0]) {
    Fail("a matrix of {} columns cannot multiply rows of {}", matrix->ne[0], rows->ne[0]);
  }
  ggml_tensor* product = chosen == nullptr ? ggml_mul_mat(ctx, matrix, rows)
                                           : ggml_mul_mat_id(ctx, matrix, rows, chosen);
  // Products of bfloat16 sum in float32 anyway, and asking for that makes CUDA widen the matrix.
  if (matrix->type != GGML_TYPE_BF16) SumInFloat32(product);
  return x.factors == nullptr ? product : ggml_mul(ctx, product, x.factors);
}

bool IsLavapipe(ggml_backend_t backend) {
  const std::string_view name = ggml_backend_dev_description(ggml_backend_get_device(backend));
  return name.starts_with("llvmpipe");
}

ggml_tensor* ProductInShortRuns(ggml_context* ctx, ggml_tensor* matrix, ProductInput x) {
  constexpr int64_t kRun = 32;
  const int64_t rows = x.rows->ne[1];
  if (rows <= kRun) return Product(ctx, matrix, x);
  const int64_t padded = RoundUp(rows, kRun);
  ggml_tensor* runs = Shaped(ctx, ggml_pad(ctx, x.rows, 0, static_cast<int>(padded - rows), 0, 0),
                             x.rows->ne[0], kRun, padded / kRun);
  ggml_tensor* all = Shaped(ctx, Product(ctx, matrix, {runs}), matrix->ne[1], padded);
  ggml_tensor* product = RowRange(ctx, all, 0, rows);
  return x.factors == nullptr ? product : ggml_mul(ctx, product, x.factors);
}

ggml_tensor* GeluGate(ggml_context* ctx, ggml_tensor* gate, ggml_tensor* x, bool exact) {
  if (!exact) return ggml_geglu_split(ctx, gate, x);
  // Spelled out, because on the CPU ggml's own GELU looks its input up in a float16 table.
  constexpr float kSlope = 2 * 0.7978845608F;  // 2 sqrt(2 / pi)
  ggml_tensor* slope = ggml_scale_bias(ctx, ggml_sqr(ctx, gate), kSlope * 0.044715F, kSlope);
  return ggml_mul(ctx, ggml_mul(ctx, gate, ggml_sigmoid(ctx, ggml_mul(ctx, gate, slope))), x);
}

ggml_tensor* Within(ggml_context* ctx, ggml_tensor* x, Bounds bounds) {
  return bounds == Bounds{} ? x : ggml_clamp(ctx, x, bounds.min, bounds.max);
}

ggml_tensor* RotateByAngles(ggml_context* ctx, ggml_tensor* heads, ggml_tensor* angles) {
  const int64_t pairs = angles->ne[0] / 2;
  const int64_t half = heads->ne[0] / 2;
  // Copied, since not every device takes a view that starts anywhere.
  const auto part = [ctx](ggml_tensor* runs, int64_t first, int64_t count) {
    return ggml_cont(ctx, Channels(ctx, runs, first, count));
  };
  ggml_tensor* cos = part(angles, 0, pairs);
  ggml_tensor* sin = part(angles, pairs, pairs);
  ggml_tensor* a = part(heads, 0, pairs);
  ggml_tensor* b = part(heads, half, pairs);
  ggml_tensor* low = ggml_sub(ctx, ggml_mul(ctx, a, cos), ggml_mul(ctx, b, sin));
  ggml_tensor* high = ggml_add(ctx, ggml_mul(ctx, b, cos), ggml_mul(ctx, a, sin));
  if (pairs < half) {
    low = ggml_concat(ctx, low, part(heads, pairs, half - pairs), 0);
    high = ggml_concat(ctx, high, part(heads, half + pairs, half - pairs), 0);
  }
  return ggml_concat(ctx, low, high, 0);
}

// With a base of 1 the divisors are all there is to a frequency, which is then rounded only once.
ggml_tensor* RotateByPositions(ggml_context* ctx, ggml_tensor* heads, ggml_tensor* positions,
                               ggml_tensor* divisors) {
  return ggml_rope_ext(ctx, heads, positions, divisors, static_cast<int>(heads->ne[0]),
                       GGML_ROPE_TYPE_NEOX, /*n_ctx_orig=*/0, /*freq_base=*/1, /*freq_scale=*/1,
                       /*ext_factor=*/0, /*attn_factor=*/1, /*beta_fast=*/0, /*beta_slow=*/0);
}

ggml_tensor* MixExperts(ggml_context* ctx, ggml_cgraph* graph, const ExpertWeights& weights,
                        ProductInput x, ggml_tensor* scores, int active, bool guarded, bool exact) {
  const int64_t width = x.rows->ne[0];
  const int64_t rows = x.rows->ne[1];
  ggml_tensor* chosen = ggml_argsort_top_k(ctx, scores, active);  // [active, rows]
  const auto of_chosen = [&](ggml_tensor* per_expert) {           // From [experts, rows]
    ggml_tensor* picked =
        ggml_get_rows(ctx, Shaped(ctx, per_expert, 1, scores->ne[0], rows), chosen);
    return Shaped(ctx, picked, active, rows);
  };
  ggml_tensor* shares = ggml_mul(ctx, ggml_soft_max(ctx, of_chosen(scores)),
                                 of_chosen(ggml_repeat(ctx, weights.scales, scores)));
  shares = Shaped(ctx, shares, 1, active, rows);
  ggml_build_forward_expand(graph, shares);

  x.rows = Shaped(ctx, x.rows, width, 1, rows);
  if (x.factors != nullptr) x.factors = Shaped(ctx, x.factors, 1, 1, rows);
  ggml_tensor* gate = Product(ctx, weights.gate, x, chosen);
  ggml_tensor* inner = GeluGate(ctx, gate, Product(ctx, weights.up, x, chosen), exact);
  ProductInput down = guarded ? Guard(ctx, inner) : ProductInput{inner};
  down.factors = guarded ? ggml_mul(ctx, down.factors, shares) : shares;
  ggml_tensor* terms = Product(ctx, weights.down, down, chosen);

  // The views come first, so that the sums are adjacent and can be fused.
  std::vector<ggml_tensor*> by_rank;
  for (int rank = 0; rank < active; ++rank) {
    by_rank.push_back(ggml_view_2d(ctx, terms, width, rows, terms->nb[2], rank * terms->nb[1]));
    ggml_build_forward_expand(graph, by_rank.back());
  }
  ggml_tensor* sum = by_rank[0];
  for (int rank = 1; rank < active; ++rank) sum = ggml_add(ctx, sum, by_rank[rank]);
  return sum;
}

}  // namespace culet::ggml
