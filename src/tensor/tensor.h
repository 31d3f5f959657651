// Views of weights as a checkpoint stores them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace culet {

enum class Format : uint8_t {
  kF32,
  kF16,
  kBf16,
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ8_0,
  kQ2_K,
  kQ3_K,
  kQ4_K,
  kQ5_K,
  kQ6_K,
  kIq4Nl,
  kIq4Xs,
  kMxfp4,
  // The rest keep their scales apart from their codes.
  kMlxAffine,
  kMlxMxfp4,
  kMlxNvfp4,
  kMlxMxfp8,
  kW4A16,  // compressed-tensors' symmetric 4 bits.
};
inline constexpr int kFormatCount = static_cast<int>(Format::kW4A16) + 1;

// MLX keeps a matrix's scales and biases in tensors of their own, and W4A16 its scales. MLX's modes
// other than affine use only `scales`, a byte for each block.
struct MlxGroups {
  int bits = 0;
  int group = 0;  // Columns that share a scale and a bias: 32, 64 or 128.
  Format scale_format = Format::kBf16;
  const std::byte* scales = nullptr;  // [rows, cols / group]
  const std::byte* biases = nullptr;  // [rows, cols / group], for kMlxAffine alone.
};

// A row-major matrix [rows, cols] that owns nothing; a vector is one row. No alignment is assumed.
struct Tensor {
  Format format = Format::kF32;
  int64_t rows = 0;
  int64_t cols = 0;
  const std::byte* data = nullptr;
  MlxGroups mlx;
  bool mapped = false;  // Its bytes lie in a MappedFile.
  // If set, `data` holds floats, which become `format` as they are read: see QuantisedView().
  std::optional<Format> stored_as;

  size_t RowBytes() const;       // Of `data` alone.
  size_t ScaleRowBytes() const;  // Of scales that are kept apart; 0 in other formats.
  size_t TotalBytes() const;     // In `format`, with all scales and biases.
  Tensor Rows(int64_t first, int64_t count) const;

  // Takes a mapped tensor out of resident memory. Does nothing to any other.
  void DropPages() const;

  // Asks the system to read a mapped tensor from the disk.
  void ExpectPages() const;
};

bool IsFloat(Format format);

// Elements of a block, 1 for floats, and its bytes in `data`. Not for kMlxAffine.
int BlockElements(Format format);
int BlockBytes(Format format);

// "BF16", "Q4_K", "MLX".
std::string FormatName(Format format);
// The same, but "MLX 4-bit g64" and "W4A16 g32".
std::string FormatName(const Tensor& tensor);

// Decodes columns [first_col, first_col + out.size()) of a row; the range may cut blocks.
void DecodeRow(const Tensor& tensor, int64_t row, int64_t first_col, std::span<float> out);

}  // namespace culet
