// The differences between the versions of ggml that this builds with. cmake/Ggml.cmake finds them.
#pragma once

#include <ggml.h>

namespace culet::ggml {

// Of a product or a fused attention. Devices otherwise sum in float16 where that is faster.
inline ggml_tensor* SumInFloat32(ggml_tensor* node) {
#ifdef CULET_GGML_HAS_PREC_SET_ACC
  ggml_prec_set_acc(node, GGML_PREC_F32);
#else
  if (node->op == GGML_OP_FLASH_ATTN_EXT) {
    ggml_flash_attn_ext_set_prec(node, GGML_PREC_F32);
  } else {
    node->op_params[0] = GGML_PREC_F32;  // ggml_mul_mat_set_prec() refuses a product of experts.
  }
#endif
  return node;
}

// Fused attention that reads `rows` of the keys and values, or null if this version has none.
inline ggml_tensor* AttendToRows([[maybe_unused]] ggml_context* ctx,
                                 [[maybe_unused]] ggml_tensor* q, [[maybe_unused]] ggml_tensor* k,
                                 [[maybe_unused]] ggml_tensor* v,
                                 [[maybe_unused]] ggml_tensor* mask,
                                 [[maybe_unused]] ggml_tensor* rows, [[maybe_unused]] float scale) {
#ifdef CULET_GGML_HAS_FLASH_ATTN_EXT_ROWS
  return SumInFloat32(ggml_flash_attn_ext_rows(ctx, q, k, v, mask, rows, scale, 0, 0));
#else
  return nullptr;
#endif
}

// Before 1.0, ggml_clamp() writes over its operand.
inline ggml_tensor* ClampedCopy(ggml_context* ctx, ggml_tensor* x, float min, float max) {
  ggml_tensor* clamped = ggml_clamp(ctx, x, min, max);
  return clamped->view_src == nullptr ? clamped : ggml_clamp(ctx, ggml_cont(ctx, x), min, max);
}

}  // namespace culet::ggml
