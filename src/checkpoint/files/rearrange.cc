#include "checkpoint/files/rearrange.h"

#include <cstring>
#include <memory>
#include <span>
#include <utility>

namespace culet {
namespace {

// Calls `arrange(floats, out)` to fill a tensor of the same size.
template <typename Arrange>
OwnedTensor Rearranged(const Tensor& tensor, Arrange arrange) {
  const OwnedTensor source = IsFloat(tensor.format) ? OwnedTensor{tensor} : DecodedCopy(tensor);
  const auto bytes = std::make_shared<std::vector<std::byte>>(source.view.TotalBytes());
  arrange(source.view, bytes->data());
  tensor.DropPages();
  return {{source.view.format, tensor.rows, tensor.cols, bytes->data()}, bytes};
}

template <size_t kSize>
void Transpose(const std::byte* from, int64_t outer, int64_t inner, std::byte* to) {
  for (int64_t i = 0; i < outer; ++i) {
    for (int64_t j = 0; j < inner; ++j) {
      std::memcpy(to + (j * outer + i) * kSize, from + (i * inner + j) * kSize, kSize);
    }
  }
}

}  // namespace

OwnedTensor OwnedFloats(std::vector<float> values, int64_t rows) {
  const auto held = std::make_shared<const std::vector<float>>(std::move(values));
  return {{Format::kF32, rows, std::ssize(*held) / rows, std::as_bytes(std::span(*held)).data()},
          held};
}

OwnedTensor DecodedCopy(const Tensor& tensor) {
  std::vector<float> values(tensor.rows * tensor.cols);
  for (int64_t row = 0; row < tensor.rows; ++row) {
    DecodeRow(tensor, row, 0, std::span(values).subspan(row * tensor.cols, tensor.cols));
  }
  return OwnedFloats(std::move(values), tensor.rows);
}

OwnedTensor TransposeEachRow(const Tensor& tensor, int64_t outer) {
  return Rearranged(tensor, [outer](const Tensor& floats, std::byte* out) {
    const auto transpose = floats.format == Format::kF32 ? Transpose<4> : Transpose<2>;
    for (int64_t row = 0; row < floats.rows; ++row) {
      const size_t start = row * floats.RowBytes();
      transpose(floats.data + start, outer, floats.cols / outer, out + start);
    }
  });
}

OwnedTensor SeparateAlternateRows(const Tensor& tensor) {
  return Rearranged(tensor, [](const Tensor& floats, std::byte* out) {
    const size_t size = floats.RowBytes();
    for (int64_t row = 0; row < floats.rows; ++row) {
      const int64_t place = row % 2 * (floats.rows / 2) + row / 2;
      std::memcpy(out + place * size, floats.data + row * size, size);
    }
  });
}

}  // namespace culet
