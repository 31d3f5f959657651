// ggml's tensors. Shapes in this folder are in its order, with the contiguous dimension first.
#pragma once

#include <ggml-cpp.h>

#include <array>
#include <vector>

#include "backend/device/plugin.h"

namespace culet::ggml {

ggml_type TypeOf(Format format);

// Room for that many tensors and `extra_bytes`, none of it for their data. ggml aborts if it fills.
ggml_context_ptr NewContext(size_t tensors, size_t extra_bytes = 0);

// The bytes of `source` from `offset` on, as a contiguous tensor of another type.
ggml_tensor* Reinterpret(ggml_context* ctx, ggml_tensor* source, size_t offset, ggml_type type,
                         std::array<int64_t, GGML_MAX_DIMS> shape);

// A contiguous tensor in another shape. It adds no node if the shape is the same, since devices
// fuse only operations that are adjacent.
ggml_tensor* Shaped(ggml_context* ctx, ggml_tensor* x, int64_t ne0, int64_t ne1, int64_t ne2 = 1,
                    int64_t ne3 = 1);

// Rows [first, first + count) of a contiguous matrix.
ggml_tensor* RowRange(ggml_context* ctx, ggml_tensor* x, int64_t first, int64_t count);

// `next` after `so_far`, which may be null.
ggml_tensor* Append(ggml_context* ctx, ggml_tensor* so_far, ggml_tensor* next, int dimension);

class ResidentArrays final : public device::Arrays {
 public:
  ResidentArrays(ggml_backend_t backend, const std::vector<device::ArrayShape>& shapes);

  ggml_tensor* operator[](int array) const { return tensors_.at(array); }

  size_t bytes() const override { return bytes_; }
  void Allocate() override;
  void Write(int array, size_t offset, std::span<const std::byte> bytes) override;
  void Read(int array, size_t offset, std::span<std::byte> bytes) override;
  void CopyRows(int array, int64_t from, int64_t to, int64_t rows) override;

 private:
  void SetBuffer(ggml_backend_buffer_t buffer);

  ggml_backend_t backend_;
  ggml_context_ptr context_;
  std::vector<ggml_tensor*> tensors_;
  size_t bytes_ = 0;
  ggml_backend_buffer_ptr buffer_;
};

}  // namespace culet::ggml
