#include "tensor/read_row.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "base/mapped_file.h"

namespace culet {
namespace {

constexpr int64_t kPieceCols = 2048;
constexpr int64_t kLargestBlock = 256;  // Every block and group divides it.

// Columns [first, end) of a one-row tensor, which start and end on whole blocks.
Tensor Columns(const Tensor& row, int64_t first, int64_t end) {
  Tensor before = row;
  before.cols = first;
  before.rows = 2;
  Tensor piece = before.Rows(1, 1);
  piece.cols = end - first;
  return piece;
}

}  // namespace

void ReadRow(const Tensor& table, int64_t row, int64_t first_col, std::span<float> out) {
  if (!table.mapped) return DecodeRow(table, row, first_col, out);
  std::byte data[kPieceCols * sizeof(float)];
  std::byte scales[kPieceCols / 4];
  std::byte biases[kPieceCols / 4];
  while (!out.empty()) {
    const int64_t first = first_col / kLargestBlock * kLargestBlock;
    const int64_t count = std::min<int64_t>(std::ssize(out), first + kPieceCols - first_col);
    const int64_t end = std::min(RoundUp(first_col + count, kLargestBlock), table.cols);
    Tensor piece = Columns(table.Rows(row, 1), first, end);
    const auto fetch = [](const std::byte*& from, size_t bytes, std::byte* to) {
      return from == nullptr || ReadMappedBytes({std::exchange(from, to), bytes}, to);
    };
    if (fetch(piece.data, piece.RowBytes(), data) &&
        fetch(piece.mlx.scales, piece.ScaleRowBytes(), scales) &&
        fetch(piece.mlx.biases, piece.ScaleRowBytes(), biases)) {
      DecodeRow(piece, 0, first_col - first, out.first(count));
    } else {
      std::ranges::fill(out.first(count), std::numeric_limits<float>::quiet_NaN());
    }
    first_col += count;
    out = out.subspan(count);
  }
}

}  // namespace culet
