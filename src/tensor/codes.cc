#include "tensor/codes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "tensor/byte_vectors.h"
#include "tensor/code_streams.h"
#include "tensor/float8.h"
#include "tensor/quantise.h"

namespace culet {
namespace {

using namespace byte_vectors;

constexpr int8_t kIq4Levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
// Doubled, to be whole numbers; the scale is halved to match.
constexpr int8_t kE2M1Levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// Byte i of entry n is 16 if bit i of n is set.
constexpr std::array<uint64_t, 256> kFifthBits = [] {
  std::array<uint64_t, 256> table = {};
  for (uint64_t n = 0; n < 256; ++n) {
    for (int i = 0; i < 8; ++i) table[n] |= ((n >> i) & 1) << (8 * i + 4);
  }
  return table;
}();

void SplitNibbles(const uint8_t* nibbles, uint8_t* codes) {
  const auto packed = Load<Bytes>(nibbles);
  Store(codes, packed & 15);
  Store(codes + 16, packed >> 4);
}

// 32 fifth bits, and then the nibbles.
void SplitFiveBits(const uint8_t* from, uint8_t* codes) {
  const auto packed = Load<Bytes>(from + 4);
  const Words first = {kFifthBits[from[0]], kFifthBits[from[1]]};
  const Words second = {kFifthBits[from[2]], kFifthBits[from[3]]};
  Store(codes, (packed & 15) | std::bit_cast<Bytes>(first));
  Store(codes + 16, (packed >> 4) | std::bit_cast<Bytes>(second));
}

// Elements i to i + 15 of a 256-element block's plane of 1, 2 or 4 bits.
Bytes OneBitPlane(const uint8_t* plane, int i) { return Field(plane + i % 32, i / 32, 1); }
Bytes TwoBitPlane(const uint8_t* plane, int i) {
  return Field(plane + 32 * (i / 128) + i % 32, 2 * (i / 32 % 4), 2);
}
Bytes FourBitPlane(const uint8_t* plane, int i) {
  return Field(plane + 32 * (i / 64) + i % 32, 4 * (i / 32 % 2), 4);
}

template <typename CodesAt>
void StoreLargeBlock(uint8_t* codes, CodesAt codes_at) {
#pragma GCC unroll 16
  for (int i = 0; i < 256; i += 16) Store(codes + i, codes_at(i));
}

void CopyHalf(const uint8_t* from, std::byte* to, int64_t index) {
  std::memcpy(to + 2 * index, from, 2);
}

// Each function below splits the `n`th block of the output.

void SplitQ4_0(const uint8_t* block, const RowCodes& out, int64_t n) {
  CopyHalf(block, out.scales, n);
  SplitNibbles(block + 2, out.codes + 32 * n);
}

void SplitQ4_1(const uint8_t* block, const RowCodes& out, int64_t n) {
  CopyHalf(block, out.scales, n);
  CopyHalf(block + 2, out.offsets, n);
  SplitNibbles(block + 4, out.codes + 32 * n);
}

void SplitQ5_0(const uint8_t* block, const RowCodes& out, int64_t n) {
  CopyHalf(block, out.scales, n);
  SplitFiveBits(block + 2, out.codes + 32 * n);
}

void SplitQ5_1(const uint8_t* block, const RowCodes& out, int64_t n) {
  CopyHalf(block, out.scales, n);
  CopyHalf(block + 2, out.offsets, n);
  SplitFiveBits(block + 4, out.codes + 32 * n);
}

void SplitQ8_0(const uint8_t* block, const RowCodes& out, int64_t n) {
  CopyHalf(block, out.scales, n);
  Store(out.codes + 32 * n, Load<Bytes>(block + 2) ^ 128);
  Store(out.codes + 32 * n + 16, Load<Bytes>(block + 18) ^ 128);
}

void SplitMxfp4(const uint8_t* block, const RowCodes& out, int64_t n) {
  Store(out.scales + 2 * n, HalvedE8M0ToBf16(block[0]));
  SplitNibbles(block + 1, out.codes + 32 * n);
}

void SplitQ2_K(const uint8_t* block, const RowCodes& out, int64_t n) {
  CopyHalf(block + 80, out.scales, n);
  CopyHalf(block + 82, out.offsets, n);
  Store(out.scale_multipliers + 16 * n, Field(block, 0, 4));
  Store(out.offset_multipliers + 16 * n, -Field(block, 4, 4));
  StoreLargeBlock(out.codes + 256 * n, [block](int i) { return TwoBitPlane(block + 16, i); });
}

void SplitQ3_K(const uint8_t* block, const RowCodes& out, int64_t n) {
  CopyHalf(block + 108, out.scales, n);
  const uint8_t* packed = block + 96;
  for (int quarter = 0; quarter < 4; ++quarter) {
    const uint32_t low = Load<uint32_t>(packed + 4 * (quarter % 2)) >> (4 * (quarter / 2));
    const uint32_t high = Load<uint32_t>(packed + 8) >> (2 * quarter);
    const uint32_t biased = (low & 0x0F0F0F0F) | ((high & 0x03030303) << 4);
    // Takes 32 from each byte without a borrow between them.
    Store(out.scale_multipliers + 16 * n + 4 * quarter, (biased + 0x60606060) ^ 0x80808080);
  }
  StoreLargeBlock(out.codes + 256 * n, [block](int i) {
    return TwoBitPlane(block + 32, i) | (OneBitPlane(block, i) << 2);
  });
}

// The 16 bytes with which Q4_K and Q5_K both begin: two halves and sixteen 6-bit multipliers.
void SplitSixBitMultipliers(const uint8_t* block, const RowCodes& out, int64_t n) {
  CopyHalf(block, out.scales, n);
  CopyHalf(block + 2, out.offsets, n);
  const auto eight = [](uint64_t whole, uint64_t nibbles) {
    return (whole & 0x3F3F3F3F) | (((nibbles & 0x0F0F0F0F) | ((whole >> 2) & 0x30303030)) << 32);
  };
  const auto nibbles = Load<uint32_t>(block + 12);
  Store(out.scale_multipliers + 8 * n, eight(Load<uint32_t>(block + 4), nibbles));
  constexpr uint64_t kSigns = 0x8080808080808080;  // To negate bytes without a borrow between them.
  Store(out.offset_multipliers + 8 * n,
        (kSigns - eight(Load<uint32_t>(block + 8), nibbles >> 4)) ^ kSigns);
}

void SplitQ4_K(const uint8_t* block, const RowCodes& out, int64_t n) {
  SplitSixBitMultipliers(block, out, n);
  StoreLargeBlock(out.codes + 256 * n, [block](int i) { return FourBitPlane(block + 16, i); });
}

void SplitQ5_K(const uint8_t* block, const RowCodes& out, int64_t n) {
  SplitSixBitMultipliers(block, out, n);
  StoreLargeBlock(out.codes + 256 * n, [block](int i) {
    return FourBitPlane(block + 48, i) | (OneBitPlane(block + 16, i) << 4);
  });
}

void SplitQ6_K(const uint8_t* block, const RowCodes& out, int64_t n) {
  CopyHalf(block + 208, out.scales, n);
  std::memcpy(out.scale_multipliers + 16 * n, block + 192, 16);
  StoreLargeBlock(out.codes + 256 * n, [block](int i) {
    const Bytes low = Field(block + 64 * (i / 128) + i % 64, 4 * (i / 64 % 2), 4);
    return low | (TwoBitPlane(block + 128, i) << 4);
  });
}

void SplitIq4Xs(const uint8_t* block, const RowCodes& out, int64_t n) {
  CopyHalf(block, out.scales, n);
  const auto high = Load<uint16_t>(block + 2);
  const auto low = Load<uint32_t>(block + 4);
  for (int j = 0; j < 8; ++j) {
    const auto biased = static_cast<int>(((low >> (4 * j)) & 15) | (((high >> (2 * j)) & 3) << 4));
    out.scale_multipliers[8 * n + j] = static_cast<int8_t>(biased - 32);
    SplitNibbles(block + 8 + 16 * j, out.codes + 256 * n + 32 * j);
  }
}

// `out` is a copy, so that the compiler need not reload its pointers after each store of bytes.
template <auto kSplitBlock>
void SplitBlocks(Format format, const uint8_t* row, int64_t first_col, int64_t cols,
                 const RowCodes out) {
  const int64_t bytes = BlockBytes(format);
  const int64_t blocks = cols / BlockElements(format);
  const uint8_t* first = row + first_col / BlockElements(format) * bytes;
  for (int64_t n = 0; n < blocks; ++n) kSplitBlock(first + n * bytes, out, n);
}

// The formats of a quantised view have float16 scales and no offsets.
void SplitQuantisedView(const Tensor& view, int64_t row, int64_t first_col, int64_t cols,
                        RowCodes out) {
  constexpr int64_t kColumnsPerPass = 256;
  const CodeScheme scheme = SchemeOf(view);
  std::byte blocks[2 * kColumnsPerPass];
  for (int64_t done = 0; done < cols; done += kColumnsPerPass) {
    const int64_t count = std::min(kColumnsPerPass, cols - done);
    QuantiseColumns(view, row, first_col + done, count, blocks);
    SplitRow({view.format, 1, count, blocks}, 0, out);
    out.codes += count;
    out.scales += count / scheme.span * 2;
    if (scheme.has_multipliers) out.scale_multipliers += count / scheme.group;
  }
}

}  // namespace

bool HasCodes(Format format) { return !IsFloat(format) && format != Format::kMlxMxfp8; }

CodeScheme SchemeOf(const Tensor& tensor) {
  switch (tensor.format) {
    case Format::kQ4_0:
      return {.bits = 4, .zero = 8};
    case Format::kQ5_0:
      return {.bits = 5, .zero = 16};
    case Format::kQ8_0:
      return {.bits = 8, .zero = 128};
    case Format::kQ4_1:
      return {.bits = 4, .has_offsets = true};
    case Format::kQ5_1:
      return {.bits = 5, .has_offsets = true};
    case Format::kQ2_K:
      return {.bits = 2, .group = 16, .span = 256, .has_offsets = true, .has_multipliers = true};
    case Format::kQ3_K:
      return {.bits = 3, .zero = 4, .group = 16, .span = 256, .has_multipliers = true};
    case Format::kQ4_K:
      return {.bits = 4, .span = 256, .has_offsets = true, .has_multipliers = true};
    case Format::kQ5_K:
      return {.bits = 5, .span = 256, .has_offsets = true, .has_multipliers = true};
    case Format::kQ6_K:
      return {.bits = 6, .zero = 32, .group = 16, .span = 256, .has_multipliers = true};
    case Format::kIq4Nl:
      return {.bits = 4, .table = kIq4Levels};
    case Format::kIq4Xs:
      return {.bits = 4, .table = kIq4Levels, .span = 256, .has_multipliers = true};
    case Format::kMxfp4:
    case Format::kMlxMxfp4:
      return {.bits = 4, .table = kE2M1Levels, .scale_format = Format::kBf16};
    case Format::kMlxNvfp4:
      return {.bits = 4, .table = kE2M1Levels, .group = 16, .span = 16};
    case Format::kW4A16:
      return {
          .bits = 4, .zero = 8, .span = tensor.mlx.group, .scale_format = tensor.mlx.scale_format};
    case Format::kMlxAffine:
      return {.bits = tensor.mlx.bits,
              .span = tensor.mlx.group,
              .scale_format = tensor.mlx.scale_format,
              .has_offsets = true};
    default:
      Fail("a tensor of {} has no codes", FormatName(tensor.format));
  }
}

void SplitRow(const Tensor& tensor, int64_t row, const RowCodes& out) {
  SplitColumns(tensor, row, 0, tensor.cols, out);
}

void SplitColumns(const Tensor& tensor, int64_t row, int64_t first_col, int64_t cols,
                  const RowCodes& out) {
  if (tensor.stored_as) return SplitQuantisedView(tensor, row, first_col, cols, out);
  const Format format = tensor.format;
  const auto* bytes = reinterpret_cast<const uint8_t*>(tensor.data) + row * tensor.RowBytes();
  switch (format) {
    case Format::kQ4_0:
    case Format::kIq4Nl:
      return SplitBlocks<SplitQ4_0>(format, bytes, first_col, cols, out);
    case Format::kQ4_1:
      return SplitBlocks<SplitQ4_1>(format, bytes, first_col, cols, out);
    case Format::kQ5_0:
      return SplitBlocks<SplitQ5_0>(format, bytes, first_col, cols, out);
    case Format::kQ5_1:
      return SplitBlocks<SplitQ5_1>(format, bytes, first_col, cols, out);
    case Format::kQ8_0:
      return SplitBlocks<SplitQ8_0>(format, bytes, first_col, cols, out);
    case Format::kQ2_K:
      return SplitBlocks<SplitQ2_K>(format, bytes, first_col, cols, out);
    case Format::kQ3_K:
      return SplitBlocks<SplitQ3_K>(format, bytes, first_col, cols, out);
    case Format::kQ4_K:
      return SplitBlocks<SplitQ4_K>(format, bytes, first_col, cols, out);
    case Format::kQ5_K:
      return SplitBlocks<SplitQ5_K>(format, bytes, first_col, cols, out);
    case Format::kQ6_K:
      return SplitBlocks<SplitQ6_K>(format, bytes, first_col, cols, out);
    case Format::kIq4Xs:
      return SplitBlocks<SplitIq4Xs>(format, bytes, first_col, cols, out);
    case Format::kMxfp4:
      return SplitBlocks<SplitMxfp4>(format, bytes, first_col, cols, out);
    case Format::kMlxAffine:
    case Format::kMlxMxfp4:
    case Format::kMlxNvfp4:
    case Format::kW4A16:
      return SplitStream(tensor, row, first_col, cols, out);
    default:
      Fail("a tensor of {} has no codes", FormatName(format));
  }
}

}  // namespace culet
