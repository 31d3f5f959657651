#include "backend/ggml/tensors.h"

#include <algorithm>

#include "base/error.h"

namespace culet::ggml {
namespace {

void RequireBytes(const ggml_tensor* tensor, size_t offset, size_t count) {
  if (offset + count <= ggml_nbytes(tensor)) return;
  Fail("bytes {} to {} lie outside a tensor of {}", offset, offset + count, ggml_nbytes(tensor));
}

}  // namespace

ggml_type TypeOf(Format format) {
  // In the order of Format.
  constexpr ggml_type kTypes[] = {
      GGML_TYPE_F32,  GGML_TYPE_F16,    GGML_TYPE_BF16,   GGML_TYPE_Q4_0,
      GGML_TYPE_Q4_1, GGML_TYPE_Q5_0,   GGML_TYPE_Q5_1,   GGML_TYPE_Q8_0,
      GGML_TYPE_Q2_K, GGML_TYPE_Q3_K,   GGML_TYPE_Q4_K,   GGML_TYPE_Q5_K,
      GGML_TYPE_Q6_K, GGML_TYPE_IQ4_NL, GGML_TYPE_IQ4_XS, GGML_TYPE_MXFP4};
  static_assert(std::size(kTypes) == static_cast<size_t>(Format::kMlxAffine));
  const auto index = static_cast<size_t>(format);
  if (index >= std::size(kTypes)) Fail("ggml has no type for format number {}", index);
  return kTypes[index];
}

ggml_context_ptr NewContext(size_t tensors, size_t extra_bytes) {
  return ggml_context_ptr(
      ggml_init({.mem_size = tensors * ggml_tensor_overhead() + extra_bytes, .no_alloc = true}));
}

ggml_tensor* Reinterpret(ggml_context* ctx, ggml_tensor* source, size_t offset, ggml_type type,
                         std::array<int64_t, GGML_MAX_DIMS> shape) {
  RequireBytes(source, offset, ggml_row_size(type, shape[0]) * shape[1] * shape[2] * shape[3]);
  ggml_tensor* view = ggml_view_1d(ctx, source, 1, offset);
  view->type = type;
  size_t stride = ggml_type_size(type);
  for (int i = 0; i < GGML_MAX_DIMS; ++i) {
    view->ne[i] = shape[i];
    view->nb[i] = stride;
    stride *= shape[i];
  }
  return view;
}

ggml_tensor* Shaped(ggml_context* ctx, ggml_tensor* x, int64_t ne0, int64_t ne1, int64_t ne2,
                    int64_t ne3) {
  if (std::ranges::equal(x->ne, std::array{ne0, ne1, ne2, ne3})) return x;
  if (ggml_nelements(x) != ne0 * ne1 * ne2 * ne3) {
    Fail("{} numbers do not make {} x {} x {} x {}", ggml_nelements(x), ne0, ne1, ne2, ne3);
  }
  if (!ggml_is_contiguous(x))
    Fail("the result of {} has gaps, so it has one shape", ggml_op_desc(x));
  return ggml_reshape_4d(ctx, x, ne0, ne1, ne2, ne3);
}

ggml_tensor* RowRange(ggml_context* ctx, ggml_tensor* x, int64_t first, int64_t count) {
  if (first < 0 || count < 0 || first + count > x->ne[1]) {
    Fail("rows {} to {} lie outside a matrix of {}", first, first + count, x->ne[1]);
  }
  if (count == x->ne[1]) return x;
  return ggml_view_2d(ctx, x, x->ne[0], count, x->nb[1], first * x->nb[1]);
}

ggml_tensor* Append(ggml_context* ctx, ggml_tensor* so_far, ggml_tensor* next, int dimension) {
  return so_far == nullptr ? next : ggml_concat(ctx, so_far, next, dimension);
}

ResidentArrays::ResidentArrays(ggml_backend_t backend,
                               const std::vector<device::ArrayShape>& shapes)
    : backend_(backend), context_(NewContext(shapes.size() + 1)) {
  for (const device::ArrayShape& shape : shapes) {
    const ggml_type type = TypeOf(shape.format);
    if (shape.cols % ggml_blck_size(type) != 0) {
      Fail("rows of {} are not whole blocks of {}", shape.cols, ggml_type_name(type));
    }
    tensors_.push_back(shape.cols == 0 ? nullptr
                                       : ggml_new_tensor_3d(context_.get(), type, shape.cols,
                                                            shape.rows, shape.count));
  }
  if (ggml_get_first_tensor(context_.get()) == nullptr) return;
  bytes_ = ggml_backend_alloc_ctx_tensors_from_buft_size(
      context_.get(), ggml_backend_get_default_buffer_type(backend));
  // A tensor with a buffer, even an empty one, does not count as a graph's scratch.
  buffer_.reset(ggml_backend_alloc_buffer(backend, 0));
  SetBuffer(buffer_.get());
}

void ResidentArrays::SetBuffer(ggml_backend_buffer_t buffer) {
  for (ggml_tensor* tensor : tensors_) {
    if (tensor != nullptr) tensor->buffer = buffer;
  }
}

void ResidentArrays::Allocate() {
  if (bytes_ == 0) return;
  SetBuffer(nullptr);
  buffer_.reset(ggml_backend_alloc_ctx_tensors(context_.get(), backend_));
  if (buffer_ == nullptr) {
    Fail("{} could not provide {} MiB; close what else uses it, or lower {}",
         ggml_backend_name(backend_), bytes_ >> 20, Spell("gpu_memory"));
  }
  ggml_backend_buffer_set_usage(buffer_.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
}

void ResidentArrays::Write(int array, size_t offset, std::span<const std::byte> bytes) {
  RequireBytes(tensors_.at(array), offset, bytes.size());
  ggml_backend_tensor_set(tensors_.at(array), bytes.data(), offset, bytes.size());
}

void ResidentArrays::Read(int array, size_t offset, std::span<std::byte> bytes) {
  RequireBytes(tensors_.at(array), offset, bytes.size());
  ggml_backend_tensor_get(tensors_.at(array), bytes.data(), offset, bytes.size());
}

void ResidentArrays::CopyRows(int array, int64_t from, int64_t to, int64_t rows) {
  const ggml_context_ptr context = NewContext(2);
  const auto view = [&](int64_t first) {
    ggml_tensor* range = RowRange(context.get(), tensors_.at(array), first, rows);
    ggml_backend_view_init(range);
    return range;
  };
  ggml_backend_tensor_copy(view(from), view(to));
}

}  // namespace culet::ggml
