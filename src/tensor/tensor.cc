#include "tensor/tensor.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <string_view>

#include "base/error.h"
#include "base/mapped_file.h"
#include "tensor/codes.h"
#include "tensor/float8.h"
#include "tensor/half.h"

namespace culet {
namespace {

struct FormatTraits {
  std::string_view name;
  int block_elements;
  int block_bytes;
};

// In the order of Format.
constexpr FormatTraits kTraits[] = {
    {"F32", 1, 4},      {"F16", 1, 2},         {"BF16", 1, 2},       {"Q4_0", 32, 18},
    {"Q4_1", 32, 20},   {"Q5_0", 32, 22},      {"Q5_1", 32, 24},     {"Q8_0", 32, 34},
    {"Q2_K", 256, 84},  {"Q3_K", 256, 110},    {"Q4_K", 256, 144},   {"Q5_K", 256, 176},
    {"Q6_K", 256, 210}, {"IQ4_NL", 32, 18},    {"IQ4_XS", 256, 136}, {"MXFP4", 32, 17},
    {"MLX", 0, 0},      {"MLX mxfp4", 32, 16}, {"MLX nvfp4", 16, 8}, {"MLX mxfp8", 32, 32},
    {"W4A16", 32, 16},
};
static_assert(std::ssize(kTraits) == kFormatCount);

const FormatTraits& TraitsOf(Format format) { return kTraits[static_cast<size_t>(format)]; }

// These three are of one row, in the tensor's format.
size_t CodeBytes(const Tensor& tensor) {
  if (tensor.format == Format::kMlxAffine) return tensor.cols * tensor.mlx.bits / 8;
  return tensor.cols / BlockElements(tensor.format) * BlockBytes(tensor.format);
}

size_t BiasBytes(const Tensor& tensor) {
  return tensor.format == Format::kMlxAffine ? tensor.ScaleRowBytes() : 0;
}

void ForEachMappedRange(const Tensor& tensor, void (*visit)(std::span<const std::byte>)) {
  if (!tensor.mapped) return;
  visit({tensor.data, tensor.rows * tensor.RowBytes()});
  visit({tensor.mlx.scales, tensor.rows * tensor.ScaleRowBytes()});
  visit({tensor.mlx.biases, tensor.rows * BiasBytes(tensor)});
}

constexpr int kRun = 16;     // Loops of a fixed length are vectorised at -O2. It divides any group.
constexpr int kChunk = 256;  // Columns decoded at a time. Any span divides it.

template <auto kWiden>
void DecodeHalves(const std::byte* from, std::span<float> out) {
  uint16_t halves[kRun];
  size_t done = 0;
  for (; done + kRun <= out.size(); done += kRun) {
    std::memcpy(halves, from + 2 * done, sizeof(halves));
    for (int i = 0; i < kRun; ++i) out[done + i] = kWiden(halves[i]);
  }
  for (; done < out.size(); ++done) {
    std::memcpy(halves, from + 2 * done, 2);
    out[done] = kWiden(halves[0]);
  }
}

void DecodeFloats(Format format, const std::byte* from, std::span<float> out) {
  if (format == Format::kF32) {
    std::memcpy(out.data(), from, out.size_bytes());
  } else if (format == Format::kF16) {
    DecodeHalves<F16ToFloat>(from, out);
  } else {
    DecodeHalves<Bf16ToFloat>(from, out);
  }
}

// `first` counts elements from the start of the tensor.
void DecodeMxfp8(const Tensor& tensor, size_t first, std::span<float> out) {
  const auto* codes = reinterpret_cast<const uint8_t*>(tensor.data);
  const auto* exponents = reinterpret_cast<const uint8_t*>(tensor.mlx.scales);
  for (size_t i = 0; i < out.size(); ++i) {
    out[i] = kE4M3Values[codes[first + i]] * E8M0ToFloat(exponents[(first + i) / 32]);
  }
}

// Decodes `cols` <= kChunk columns, whole spans.
void DecodeChunk(const Tensor& tensor, const CodeScheme& scheme, int64_t row, int64_t first_col,
                 int cols, float* out) {
  constexpr int kMostSpans = kChunk / kRun;
  uint8_t codes[kChunk];
  std::byte raw_scales[kMostSpans * sizeof(float)];
  std::byte raw_offsets[kMostSpans * sizeof(float)];
  int8_t scale_multipliers[kChunk / kRun];
  int8_t offset_multipliers[kChunk / kRun] = {};
  SplitColumns(tensor, row, first_col, cols,
               {codes, raw_scales, raw_offsets, scale_multipliers, offset_multipliers});

  const size_t spans = cols / scheme.span;
  float scales[kMostSpans];
  float offsets[kMostSpans] = {};
  DecodeFloats(scheme.scale_format, raw_scales, {scales, spans});
  if (scheme.has_offsets) DecodeFloats(scheme.scale_format, raw_offsets, {offsets, spans});

  for (int col = 0; col < cols; col += kRun) {
    float scale = scales[col / scheme.span];
    float offset = offsets[col / scheme.span];
    if (scheme.has_multipliers) {
      const int group = col / scheme.group;
      scale *= scale_multipliers[group];
      offset *= offset_multipliers[group];
    }
    int32_t levels[kRun];
    if (scheme.table != nullptr) {
      for (int i = 0; i < kRun; ++i) levels[i] = int32_t{scheme.table[codes[col + i]]};
    } else {
      for (int i = 0; i < kRun; ++i) levels[i] = codes[col + i] - scheme.zero;
    }
    for (int i = 0; i < kRun; ++i) out[col + i] = scale * static_cast<float>(levels[i]) + offset;
  }
}

}  // namespace

size_t Tensor::RowBytes() const {
  return stored_as ? cols * BlockBytes(*stored_as) : CodeBytes(*this);
}

size_t Tensor::ScaleRowBytes() const {
  if (format == Format::kMlxAffine || format == Format::kW4A16) {
    return cols / mlx.group * BlockBytes(mlx.scale_format);
  }
  return format > Format::kMlxAffine ? cols / BlockElements(format) : 0;
}

size_t Tensor::TotalBytes() const {
  return rows * (CodeBytes(*this) + ScaleRowBytes() + BiasBytes(*this));
}

Tensor Tensor::Rows(int64_t first, int64_t count) const {
  if (first < 0 || count < 0 || count > rows - first) {
    Fail("cannot take {} rows from row {} of a tensor of {} rows", count, first, rows);
  }
  Tensor part = *this;
  part.rows = count;
  part.data += first * RowBytes();
  part.mlx.scales += first * ScaleRowBytes();
  part.mlx.biases += first * BiasBytes(*this);
  return part;
}

void Tensor::DropPages() const { ForEachMappedRange(*this, DropMappedPages); }

void Tensor::ExpectPages() const { ForEachMappedRange(*this, ExpectMappedBytes); }

bool IsFloat(Format format) { return TraitsOf(format).block_elements == 1; }

int BlockElements(Format format) { return TraitsOf(format).block_elements; }

int BlockBytes(Format format) { return TraitsOf(format).block_bytes; }

std::string FormatName(Format format) { return std::string(TraitsOf(format).name); }

std::string FormatName(const Tensor& tensor) {
  if (tensor.format == Format::kW4A16) return fmt::format("W4A16 g{}", tensor.mlx.group);
  if (tensor.format != Format::kMlxAffine) return FormatName(tensor.format);
  return fmt::format("MLX {}-bit g{}", tensor.mlx.bits, tensor.mlx.group);
}

void DecodeRow(const Tensor& tensor, int64_t row, int64_t first_col, std::span<float> out) {
  if (row < 0 || row >= tensor.rows || first_col < 0 || std::ssize(out) > tensor.cols - first_col) {
    Fail("cannot read {} values from row {}, column {} of a tensor of [{}, {}]", out.size(), row,
         first_col, tensor.rows, tensor.cols);
  }
  if (out.empty()) return;
  const int64_t first = row * tensor.cols + first_col;
  if (tensor.format == Format::kMlxMxfp8) return DecodeMxfp8(tensor, first, out);
  if (IsFloat(tensor.format)) {
    DecodeFloats(tensor.format, tensor.data + first * BlockBytes(tensor.format), out);
    return;
  }
  const CodeScheme scheme = SchemeOf(tensor);
  for (int64_t col = first_col; !out.empty();) {
    const auto lead = static_cast<int>(col % scheme.span);
    auto count = static_cast<int>(std::min<size_t>(out.size(), kChunk));
    if (lead == 0 && count >= scheme.span) {
      count -= count % scheme.span;
      DecodeChunk(tensor, scheme, row, col, count, out.data());
    } else {
      float whole_span[kChunk];
      DecodeChunk(tensor, scheme, row, col - lead, scheme.span, whole_span);
      count = std::min(count, scheme.span - lead);
      std::copy_n(whole_span + lead, count, out.data());
    }
    col += count;
    out = out.subspan(count);
  }
}

}  // namespace culet
