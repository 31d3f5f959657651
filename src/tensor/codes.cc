#include "tensor/codes.h"

#include <array>
#include <bit>
#include <cstring>
#include <type_traits>

#include "base/error.h"

namespace culet {
namespace {

static_assert(std::endian::native == std::endian::little, "checkpoints are little-endian");

constexpr int8_t kIq4Levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
// Doubled, to be whole numbers; the scale is halved to match.
constexpr int8_t kE2M1Levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// One SSE2 or NEON register.
using Bytes = uint8_t __attribute__((vector_size(16)));
using Words = uint64_t __attribute__((vector_size(16)));

template <typename T>
T Load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <typename T>
void Store(void* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

// `width` bits from bit `shift` of each of 16 bytes.
Bytes Field(const uint8_t* from, int shift, int width) {
  const auto mask = static_cast<uint8_t>((1 << width) - 1);
  return std::bit_cast<Bytes>(Load<Words>(from) >> shift) & mask;
}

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
  // 2^(e - 128) as bfloat16, in which the two smallest are subnormal.
  const int e = block[0];
  Store(out.scales + 2 * n, static_cast<uint16_t>(e < 2 ? 0x20 << e : (e - 1) << 7));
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

// Spreads a bit stream to a byte a code, 16 codes at a time.
template <int kBits>
void SplitBitStream(const uint8_t* stream, int64_t cols, uint8_t* codes) {
  // Moves the upper `bits` of each lane's 2 * `bits` to the middle of the lane.
  const auto halve = [](Words words, int bits, int lane_bits, uint64_t lane_ones) {
    const uint64_t mask = ((uint64_t{1} << bits) - 1) * lane_ones;
    return (words & mask) | (((words >> bits) & mask) << (lane_bits / 2));
  };
  const auto eight_codes = [](const uint8_t* from) -> uint64_t {
    constexpr int kPiece = kBits > 4 ? 4 : 2;  // Two loads that overlap read no further than due.
    using Piece = std::conditional_t<kPiece == 4, uint32_t, uint16_t>;
    const uint64_t last = Load<Piece>(from + kBits - kPiece);
    return Load<Piece>(from) | (last << (8 * (kBits - kPiece)));
  };
  for (int64_t i = 0; i < cols; i += 16, stream += 2 * kBits) {
    Words words = {eight_codes(stream), eight_codes(stream + kBits)};
    words = halve(words, 4 * kBits, 64, 1);
    words = halve(words, 2 * kBits, 32, 0x0000000100000001);
    Store(codes + i, halve(words, kBits, 16, 0x0001000100010001));
  }
}

void SplitNibbleStream(const uint8_t* stream, int64_t cols, uint8_t* codes) {
  for (int64_t i = 0; i < cols; i += 32) {
    const Bytes even = Field(stream + i / 2, 0, 4);
    const Bytes odd = Field(stream + i / 2, 4, 4);
    Store(codes + i, __builtin_shufflevector(even, odd, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6,
                                             22, 7, 23));
    Store(codes + i + 16, __builtin_shufflevector(even, odd, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28,
                                                  13, 29, 14, 30, 15, 31));
  }
}

void SplitMlx(const Tensor& tensor, int64_t row, int64_t first_col, int64_t cols,
              const RowCodes& out) {
  const MlxGroups& mlx = tensor.mlx;
  const int64_t scale_bytes = BlockBytes(mlx.scale_format);
  const int64_t first = row * tensor.cols + first_col;
  std::memcpy(out.scales, mlx.scales + first / mlx.group * scale_bytes,
              cols / mlx.group * scale_bytes);
  std::memcpy(out.offsets, mlx.biases + first / mlx.group * scale_bytes,
              cols / mlx.group * scale_bytes);
  const auto* stream = reinterpret_cast<const uint8_t*>(tensor.data) + first / 8 * mlx.bits;
  switch (mlx.bits) {
    case 2:
      return SplitBitStream<2>(stream, cols, out.codes);
    case 3:
      return SplitBitStream<3>(stream, cols, out.codes);
    case 4:
      return SplitNibbleStream(stream, cols, out.codes);
    case 5:
      return SplitBitStream<5>(stream, cols, out.codes);
    case 6:
      return SplitBitStream<6>(stream, cols, out.codes);
    case 8:
      std::memcpy(out.codes, stream, cols);
      return;
    default:
      Fail("MLX codes have 2, 3, 4, 5, 6 or 8 bits, not {}", mlx.bits);
  }
}

}  // namespace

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
      return {.bits = 4, .table = kE2M1Levels, .scale_format = Format::kBf16};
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
      return SplitMlx(tensor, row, first_col, cols, out);
    default:
      Fail("a tensor of {} has no codes", FormatName(format));
  }
}

}  // namespace culet
