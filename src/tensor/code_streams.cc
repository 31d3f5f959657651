#include "tensor/code_streams.h"

#include <cstring>
#include <type_traits>

#include "base/error.h"
#include "tensor/byte_vectors.h"
#include "tensor/float8.h"
#include "tensor/half.h"

namespace culet {
namespace {

using namespace byte_vectors;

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

void SplitCodes(const uint8_t* stream, int bits, int64_t cols, uint8_t* codes) {
  switch (bits) {
    case 2:
      return SplitBitStream<2>(stream, cols, codes);
    case 3:
      return SplitBitStream<3>(stream, cols, codes);
    case 4:
      if (cols % 32 == 0) return SplitNibbleStream(stream, cols, codes);
      return SplitBitStream<4>(stream, cols, codes);
    case 5:
      return SplitBitStream<5>(stream, cols, codes);
    case 6:
      return SplitBitStream<6>(stream, cols, codes);
    case 8:
      std::memcpy(codes, stream, cols);
      return;
    default:
      Fail("MLX codes have 2, 3, 4, 5, 6 or 8 bits, not {}", bits);
  }
}

// Scales of one byte widen to two, and are halved because the levels of E2M1 are doubled.
void SplitScales(const Tensor& tensor, int64_t first, int64_t count, const RowCodes& out) {
  const MlxGroups& mlx = tensor.mlx;
  const auto* bytes = reinterpret_cast<const uint8_t*>(mlx.scales);
  if (tensor.format == Format::kMlxMxfp4) {
    for (int64_t i = 0; i < count; ++i)
      Store(out.scales + 2 * i, HalvedE8M0ToBf16(bytes[first + i]));
  } else if (tensor.format == Format::kMlxNvfp4) {
    for (int64_t i = 0; i < count; ++i) {
      Store(out.scales + 2 * i, FloatToF16(kE4M3Values[bytes[first + i]] / 2));
    }
  } else {
    const int64_t width = BlockBytes(mlx.scale_format);
    std::memcpy(out.scales, mlx.scales + first * width, count * width);
    if (tensor.format == Format::kMlxAffine) {
      std::memcpy(out.offsets, mlx.biases + first * width, count * width);
    }
  }
}

}  // namespace

void SplitStream(const Tensor& tensor, int64_t row, int64_t first_col, int64_t cols,
                 const RowCodes& out) {
  const CodeScheme scheme = SchemeOf(tensor);
  const int64_t first = row * tensor.cols + first_col;
  SplitScales(tensor, first / scheme.span, cols / scheme.span, out);
  SplitCodes(reinterpret_cast<const uint8_t*>(tensor.data) + first / 8 * scheme.bits, scheme.bits,
             cols, out.codes);
}

}  // namespace culet
