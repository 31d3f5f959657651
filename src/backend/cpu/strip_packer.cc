#include "backend/cpu/strip_packer.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "tensor/half.h"

namespace culet::cpu {
namespace {

using FourWords = uint32_t __attribute__((vector_size(16)));

template <typename T>
T Read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void Write(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// Codes of two and three bits are rare, and widen to four.
int StoredBits(const CodeScheme& scheme) { return std::max(scheme.bits, 4); }

Coding CodingOf(const Tensor& source, const CodeScheme& scheme) {
  const bool half = scheme.group == 16;
  const bool offsets = scheme.has_offsets;
  const int bits = StoredBits(scheme);
  if (scheme.table != nullptr) {
    if (bits == 4 && !half && !offsets) return Coding::k4Table;
    if (bits == 4 && scheme.span == 16 && scheme.scale_format == Format::kF16 && !offsets) {
      return Coding::k4HalfTable;
    }
  } else if (bits == 4) {
    if (half) return offsets ? Coding::k4HalfOffset : Coding::k4Half;
    return offsets ? Coding::k4Offset : Coding::k4;
  } else if (bits == 5 && !half) {
    return offsets ? Coding::k5Offset : Coding::k5;
  } else if (bits == 6 && half != offsets) {
    return offsets ? Coding::k6Offset : Coding::k6Half;
  } else if (bits == 8 && !half) {
    return offsets ? Coding::k8Offset : Coding::k8;
  }
  Fail("the CPU back end has no layout for {} weights", FormatName(source));
}

// Puts 16 codes' low four bits into two planes.
void PackNibbles(const uint8_t* codes, uint8_t* planes) {
  for (int plane = 0; plane < 2; ++plane) {
    const uint64_t steps = Read<uint64_t>(codes + 8 * plane) & 0x0F0F0F0F0F0F0F0F;
    Write(planes + 4 * plane, static_cast<uint32_t>(steps | steps >> 28));
  }
}

// Puts 32 codes' fifth bits into one plane.
void PackFifthBits(const uint8_t* codes, uint8_t* plane) {
  uint32_t bits = 0;
#pragma GCC unroll 8
  for (int step = 0; step < 8; ++step) {
    bits |= (Read<uint32_t>(codes + 4 * step) >> 4 & 0x01010101) << step;
  }
  Write(plane, bits);
}

// Puts 16 codes of six bits into three planes.
void PackSixBits(const uint8_t* codes, uint8_t* planes) {
  const auto fourth = Read<uint32_t>(codes + 12);
  for (int plane = 0; plane < 3; ++plane) {
    const uint32_t above = (fourth >> (2 * plane) & 0x03030303) << 6;
    Write(planes + 4 * plane, Read<uint32_t>(codes + 4 * plane) | above);
  }
}

// One row of codes to its share of each plane, in order.
template <int kBits>
void PackRow(const uint8_t* codes, int64_t cols, uint8_t* planes) {
  constexpr auto kPackHalf = kBits == 6 ? PackSixBits : PackNibbles;
  for (const uint8_t* end = codes + cols; codes < end; codes += kBlock, planes += 4 * kBits) {
    kPackHalf(codes, planes);
    kPackHalf(codes + 16, planes + (kBits == 6 ? 12 : 8));
    if constexpr (kBits == 5) PackFifthBits(codes, planes + 16);
  }
}

// to[col][row] = from[row][col]
template <typename T>
void Transpose(const void* from, size_t from_stride, int64_t rows, int64_t cols, std::byte* to,
               size_t to_stride) {
  for (int64_t col = 0; col < cols; ++col, to += to_stride) {
    const std::byte* element = static_cast<const std::byte*>(from) + col * sizeof(T);
    for (int64_t row = 0; row < rows; ++row, element += from_stride) {
      Write(to + row * sizeof(T), Read<T>(element));
    }
  }
}

// The same for four rows of four words.
void TransposeSquare(const uint8_t* from, size_t from_stride, std::byte* const (&to)[4],
                     size_t offset) {
  const auto a = Read<FourWords>(from);
  const auto b = Read<FourWords>(from + from_stride);
  const auto c = Read<FourWords>(from + 2 * from_stride);
  const auto d = Read<FourWords>(from + 3 * from_stride);
  const FourWords ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const FourWords cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const FourWords ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const FourWords cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  Write(to[0] + offset, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
  Write(to[1] + offset, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
  Write(to[2] + offset, __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
  Write(to[3] + offset, __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
}

size_t SpanBytes(const PackedMatrix& matrix) {
  return matrix.strip_bytes / (matrix.cols / kBlock / matrix.span_blocks);
}

PackedMatrix DescribeStrips(const Tensor& source, int strip_rows) {
  PackedMatrix matrix;
  matrix.rows = static_cast<int>(source.rows);
  matrix.cols = static_cast<int>(source.cols);
  if (!HasCodes(source.format)) {
    matrix.format = IsFloat(source.format) ? source.format : Format::kBf16;
    const size_t row_bytes = source.cols * BlockBytes(matrix.format);
    matrix.strip_bytes = RoundUp(row_bytes, matrix.format == Format::kBf16 ? 4 : 2) * strip_rows;
    return matrix;
  }
  const CodeScheme scheme = SchemeOf(source);
  const int factors = scheme.has_offsets ? 2 : 1;
  matrix.coding = CodingOf(source, scheme);
  matrix.format = scheme.scale_format;
  matrix.has_multipliers = scheme.has_multipliers;
  const int span = std::max(scheme.span, kBlock);
  matrix.span_blocks = span / kBlock;
  if (matrix.coding == Coding::k4HalfTable) {
    matrix.header_bytes = 2 * strip_rows * BlockBytes(Format::kF16);
  } else {
    matrix.scale_bytes = strip_rows * BlockBytes(scheme.scale_format);
    const int multiplier_bytes = scheme.has_multipliers ? strip_rows * span / scheme.group : 0;
    matrix.header_bytes = factors * (matrix.scale_bytes + multiplier_bytes);
  }
  const size_t plane_bytes = static_cast<size_t>(strip_rows) * span * StoredBits(scheme) / 8;
  matrix.strip_bytes = source.cols / span * (matrix.header_bytes + plane_bytes);
  if (scheme.table != nullptr) {
    for (int code = 0; code < 16; ++code) matrix.levels[code] = scheme.table[code] + 128;
  }
  return matrix;
}

}  // namespace

PackedMatrix DescribePacking(const Tensor& source, int strip_rows) {
  PackedMatrix matrix = DescribeStrips(source, strip_rows);
  matrix.unit_stride = kBlock / strip_rows * matrix.strip_bytes;
  matrix.bytes = DivideUp(matrix.rows, kBlock) * matrix.unit_stride;
  return matrix;
}

// The odd line keeps a strip's rows from falling in one cache set.
StripPacker::StripPacker(int strip_rows, int max_cols)
    : strip_rows_(strip_rows),
      stride_(RoundUp(max_cols, 128) + 64),
      codes_(stride_),
      planes_(stride_ * strip_rows),
      factors_(stride_ * strip_rows) {}

void StripPacker::Pack(const Tensor& source, const PackedMatrix& matrix, int first_row) {
  const Tensor rows = source.Rows(first_row, std::min(strip_rows_, matrix.rows - first_row));
  std::byte* strip = matrix.data + first_row / kBlock * matrix.unit_stride +
                     first_row % kBlock / strip_rows_ * matrix.strip_bytes;
  if (IsFloat(source.format)) return PackFloats(rows, strip);
  if (matrix.coding == Coding::kFloat) return PackAsBf16(rows, strip);
  // Rows past the matrix's last keep stale codes, under scales of zero.
  const CodeScheme scheme = SchemeOf(source);
  SplitIntoPlanes(rows, scheme);
  PackHeaders(matrix, scheme, static_cast<int>(rows.rows), strip);
  PackPlanes(matrix, scheme, strip);
}

void StripPacker::PackFloats(const Tensor& rows, std::byte* strip) const {
  const size_t row_bytes = rows.RowBytes();
  if (rows.format == Format::kF16) {
    return Transpose<uint16_t>(rows.data, row_bytes, rows.rows, rows.cols, strip, 2 * strip_rows_);
  }
  const auto words = static_cast<int64_t>(row_bytes / 4);
  Transpose<uint32_t>(rows.data, row_bytes, rows.rows, words, strip, 4 * strip_rows_);
  for (int64_t row = 0; row < rows.rows && row_bytes % 4 != 0; ++row) {
    Write(strip + 4 * (words * strip_rows_ + row),
          Read<uint16_t>(rows.data + row * row_bytes + 4 * words));
  }
}

// For mxfp8, whose values have four significant bits.
void StripPacker::PackAsBf16(const Tensor& rows, std::byte* strip) const {
  float values[kBlock];
  for (int64_t col = 0; col < rows.cols; col += kBlock, strip += 2 * kBlock * strip_rows_) {
    for (int64_t row = 0; row < rows.rows; ++row) {
      DecodeRow(rows, row, col, values);
      for (int i = 0; i < kBlock; ++i) {
        Write(strip + 4 * (i / 2 * strip_rows_ + row) + 2 * (i % 2), FloatToBf16(values[i]));
      }
    }
  }
}

void StripPacker::PackGroupScales(const PackedMatrix& matrix, int rows, std::byte* strip) const {
  const size_t span_bytes = SpanBytes(matrix);
  for (int span = 0; span < matrix.cols / kBlock; ++span, strip += span_bytes) {
    Transpose<uint16_t>(factors_.data() + 4 * span, stride_, rows, 2, strip, 2 * strip_rows_);
  }
}

void StripPacker::SplitIntoPlanes(const Tensor& rows, const CodeScheme& scheme) {
  const size_t quarter = stride_ / 4;
  const int bits = StoredBits(scheme);
  for (int64_t row = 0; row < rows.rows; ++row) {
    uint8_t* planes = planes_.data() + row * stride_;
    uint8_t* factors = factors_.data() + row * stride_;
    uint8_t* codes = bits == 8 ? planes : codes_.data();
    SplitRow(rows, row,
             {codes, reinterpret_cast<std::byte*>(factors),
              reinterpret_cast<std::byte*>(factors + quarter),
              reinterpret_cast<int8_t*>(factors + 2 * quarter),
              reinterpret_cast<int8_t*>(factors + 3 * quarter)});
    if (scheme.zero != 0 && scheme.bits < 4) {
      const int shift = 8 - scheme.zero;
      std::for_each(codes, codes + rows.cols, [shift](uint8_t& code) { code += shift; });
    }
    if (bits == 4) PackRow<4>(codes, rows.cols, planes);
    if (bits == 5) PackRow<5>(codes, rows.cols, planes);
    if (bits == 6) PackRow<6>(codes, rows.cols, planes);
  }
}

void StripPacker::PackHeaders(const PackedMatrix& matrix, const CodeScheme& scheme, int rows,
                              std::byte* strip) const {
  if (matrix.coding == Coding::k4HalfTable) return PackGroupScales(matrix, rows, strip);
  const size_t quarter = stride_ / 4;
  const int factors = scheme.has_offsets ? 2 : 1;
  const int spans = matrix.cols / scheme.span;
  const int groups = scheme.span / scheme.group;
  const size_t span_bytes = SpanBytes(matrix);
  const auto transpose = matrix.format == Format::kF32 ? Transpose<uint32_t> : Transpose<uint16_t>;
  for (int which = 0; which < factors; ++which) {
    transpose(factors_.data() + which * quarter, stride_, rows, spans,
              strip + which * matrix.scale_bytes, span_bytes);
    if (!scheme.has_multipliers) continue;
    for (int span = 0; span < spans; ++span) {
      Transpose<int8_t>(
          factors_.data() + (2 + which) * quarter + span * groups, stride_, rows, groups,
          strip + span * span_bytes + factors * matrix.scale_bytes + which * strip_rows_,
          factors * strip_rows_);
    }
  }
}

void StripPacker::PackPlanes(const PackedMatrix& matrix, const CodeScheme& scheme,
                             std::byte* strip) const {
  const int span = matrix.span_blocks * kBlock;
  const int span_planes = span * StoredBits(scheme) / 32;
  const int planes = matrix.cols / span * span_planes;
  int left_in_span = 0;
  const auto next_plane = [&] {
    if (left_in_span-- == 0) {
      left_in_span = span_planes - 1;
      strip += matrix.header_bytes;
    }
    strip += 4 * strip_rows_;
    return strip - 4 * strip_rows_;
  };
  int plane = 0;
  for (; plane + 4 <= planes; plane += 4) {
    std::byte* const to[4] = {next_plane(), next_plane(), next_plane(), next_plane()};
    for (int row = 0; row < strip_rows_; row += 4) {
      TransposeSquare(planes_.data() + row * stride_ + 4 * plane, stride_, to, 4 * row);
    }
  }
  for (; plane < planes; ++plane) {
    Transpose<uint32_t>(planes_.data() + 4 * plane, stride_, strip_rows_, 1, next_plane(), 0);
  }
}

}  // namespace culet::cpu
