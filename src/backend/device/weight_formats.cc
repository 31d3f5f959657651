#include "backend/device/weight_formats.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tensor/byte_vectors.h"
#include "tensor/codes.h"
#include "tensor/half.h"
#include "tensor/quantise.h"

namespace culet::device {
namespace {

using byte_vectors::Load;
using byte_vectors::Store;

constexpr int kBlock = 32;
constexpr int kPiece = 256;  // Columns taken at a time. Any span divides it.

void EncodeFloats(const Tensor& tensor, int64_t row, Format format, std::byte* out) {
  float values[kPiece];
  for (int64_t first = 0; first < tensor.cols; first += kPiece) {
    const auto count = static_cast<size_t>(std::min<int64_t>(kPiece, tensor.cols - first));
    DecodeRow(tensor, row, first, {values, count});
    if (format == Format::kF32) {
      std::memcpy(out + first * sizeof(float), values, count * sizeof(float));
      continue;
    }
    for (size_t i = 0; i < count; ++i) Store(out + 2 * (first + i), FloatToBf16(values[i]));
  }
}

float ScaleAt(const std::byte* scales, int index, Format format) {
  const auto half = Load<uint16_t>(scales + 2 * index);
  return format == Format::kBf16 ? Bf16ToFloat(half) : F16ToFloat(half);
}

std::byte* PutScale(float value, std::byte* out, ScaleLosses& losses) {
  const uint16_t half = FloatToF16(value);
  const float kept = F16ToFloat(half);
  if (kept != value && std::isfinite(value))
    ++(std::isinf(kept) ? losses.overflowed : losses.rounded);
  Store(out, half);
  return out + sizeof(half);
}

// Byte j holds four bits of codes j and j + 16.
void PutNibbles(const uint8_t* codes, int shift, std::byte* out) {
  for (int j = 0; j < kBlock / 2; ++j) {
    out[j] = static_cast<std::byte>((codes[j] >> shift & 15) | (codes[j + 16] >> shift & 15) << 4);
  }
}

std::byte* PutFifthBits(const uint8_t* codes, std::byte* out) {
  uint32_t bits = 0;
  for (int j = 0; j < kBlock; ++j) bits |= (uint32_t{codes[j]} >> 4 & 1) << j;
  Store(out, bits);
  return out + sizeof(bits);
}

void EncodeCodes(const Tensor& tensor, int64_t row, Encoding encoding, std::byte* out,
                 ScaleLosses& losses) {
  const CodeScheme scheme = SchemeOf(tensor);
  const size_t block_bytes = BlockBytes(encoding.format);
  const size_t term_bytes = tensor.cols / kBlock * block_bytes;
  const int shift = encoding.terms == 2 ? 4 : 0;
  uint8_t codes[kPiece];
  std::byte scales[2 * kPiece / kBlock];
  std::byte offsets[2 * kPiece / kBlock];
  for (int64_t first = 0; first < tensor.cols; first += kPiece) {
    const int64_t count = std::min<int64_t>(kPiece, tensor.cols - first);
    SplitColumns(tensor, row, first, count, {codes, scales, offsets});
    for (int col = 0; col < count; col += kBlock, out += block_bytes) {
      if (encoding.format == Format::kMxfp4) {
        out[0] = tensor.mlx.scales[(row * tensor.cols + first + col) / kBlock];
        PutNibbles(codes + col, 0, out + 1);
        continue;
      }
      const float scale = ScaleAt(scales, col / scheme.span, scheme.scale_format);
      std::byte* next = PutScale(scale * static_cast<float>(1 << shift), out, losses);
      if (scheme.has_offsets) {
        next = PutScale(ScaleAt(offsets, col / scheme.span, scheme.scale_format), next, losses);
      }
      if (encoding.format == Format::kQ5_1) next = PutFifthBits(codes + col, next);
      PutNibbles(codes + col, shift, next);
      if (encoding.terms == 2) {
        PutNibbles(codes + col, 0, PutScale(0, PutScale(scale, out + term_bytes, losses), losses));
      }
    }
  }
}

}  // namespace

size_t Encoding::RowBytes(int64_t cols) const {
  return terms * cols / BlockElements(format) * BlockBytes(format);
}

Encoding EncodingOf(const Tensor& tensor) {
  const bool wide_scales = tensor.mlx.scale_format == Format::kF32;
  switch (tensor.format) {
    case Format::kMlxAffine:
      if (wide_scales) return {};
      if (tensor.mlx.bits == 5) return {Format::kQ5_1};
      return {Format::kQ4_1, tensor.mlx.bits <= 4 ? 1 : 2};
    case Format::kW4A16:
      return {wide_scales ? Format::kF32 : Format::kQ4_0};
    case Format::kMlxMxfp4:
      return {Format::kMxfp4};
    case Format::kMlxNvfp4:  // Their values have at most six significant bits.
    case Format::kMlxMxfp8:
      return {Format::kBf16};
    default:
      return {tensor.format};
  }
}

bool IsEncoded(const Tensor& tensor, Encoding encoding) {
  return tensor.format == encoding.format && !tensor.stored_as;
}

void EncodeRow(const Tensor& tensor, int64_t row, Encoding encoding, std::byte* out,
               ScaleLosses& losses) {
  if (IsEncoded(tensor, encoding)) {
    std::memcpy(out, tensor.data + row * tensor.RowBytes(), tensor.RowBytes());
  } else if (IsFloat(encoding.format)) {
    EncodeFloats(tensor, row, encoding.format, out);
  } else if (tensor.stored_as) {
    QuantiseColumns(tensor, row, 0, tensor.cols, out);
  } else {
    EncodeCodes(tensor, row, encoding, out, losses);
  }
}

}  // namespace culet::device
