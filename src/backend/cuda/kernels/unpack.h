// Reading packed weights. With a coding that is known when compiling, only its own case is left.
#pragma once

#include "backend/cuda/kernels/numbers.h"

namespace culet::cuda {

inline constexpr Word kEveryByte = 0x01010101;

// Both rows' numbers, at `index` in a list of pairs.
CULET_DEVICE Float2 ReadPair(const char* pairs, Element type, int index) {
  if (type == Element::kF32) return At<Float2>(pairs, 8L * index);
  const Word bits = At<Word>(pairs, 4L * index);
  if (type == Element::kF16) return {{HalfToFloat(bits), HalfToFloat(bits >> 16)}};
  return {{FloatOf(bits << 16), FloatOf(bits & 0xFFFF0000)}};
}

// Of rows g and g + 8, for the group that holds `column` of the piece. A weight is its stored
// code times the scale, plus the offset.
struct GroupScales {
  Float2 scale;
  Float2 offset;
};

CULET_DEVICE GroupScales ReadScales(const TileCoding& coding, const char* piece, int g,
                                    int column) {
  const int place = (g * kCodedPieceColumns + column) >> __builtin_ctz(coding.span);
  const int group = (g * kCodedPieceColumns + column) >> __builtin_ctz(coding.group);
  const auto read = [&](int plane) {
    Float2 pair = ReadPair(piece + plane * coding.ScaleBytes(), coding.scale, place);
    if (coding.has_multipliers) {
      const int at = coding.MultipliersAt() + plane * coding.MultiplierBytes() + 2 * group;
      const int both = At<short>(piece, at);
      pair.at[0] *= static_cast<float>(static_cast<signed char>(both));
      pair.at[1] *= static_cast<float>(both >> 8);
    }
    return pair;
  };
  GroupScales scales = {read(0), {}};
  if (coding.has_offsets) scales.offset = read(1);
  return scales;
}

// Four indices, a byte each, to their levels.
CULET_DEVICE Word LookUpLevels(const TileCoding& coding, Word indices) {
  const Word selector = PickBytes(indices | indices >> 4, 0, 0x4420) & 0x7777;
  const Word upper = (indices >> 3 & kEveryByte) * 255;
  return (PickBytes(coding.table[0], coding.table[1], selector) & ~upper) |
         (PickBytes(coding.table[2], coding.table[3], selector) & upper);
}

// Word `word` of a lane's operand for group `group` of the chunk, for codes of under 8 bits.
// `nibbles` is the lane's word 2 * group + word % 2, and `low_bits` what ReadLowBits() gave.
CULET_DEVICE Word UnpackCodes(const TileCoding& coding, Word nibbles, Word low_bits, int group,
                              int word) {
  const Word top = (word < 2 ? nibbles << 4 : nibbles) & 0xF0 * kEveryByte;
  if (coding.has_table) return LookUpLevels(coding, top >> 4);
  if (coding.bits == 5) return top | (low_bits >> (4 * group + word) & kEveryByte) << 3;
  if (coding.bits == 6) return top | (low_bits >> 2 * word & 3 * kEveryByte) << 2;
  return top;
}

CULET_DEVICE Word ReadLowBits(const TileCoding& coding, const char* chunk, int lane, int group) {
  if (coding.bits == 5) return At<Word>(chunk, kPlaneBytes + 4 * lane);
  return coding.bits == 6 ? At<Word>(chunk, kPlaneBytes + 8 * lane + 4 * group) : 0;
}

// Four weights of a row, from a column that divides by 4. Past the row's end they are 0.
CULET_DEVICE Float4 ReadWeights(const Matrix& matrix, long row, int column) {
  const TileCoding& coding = matrix.coding;
  const int g = static_cast<int>(row & 7);
  const int half = static_cast<int>(row >> 3 & 1);
  const int chunks = column >> __builtin_ctz(coding.ChunkColumns());
  const char* piece = matrix.data + (row >> 4) * matrix.tile_bytes +
                      static_cast<long>(chunks / kPieceChunks) * coding.PieceBytes();
  const char* chunk = piece + coding.HeaderBytes() + chunks % kPieceChunks * coding.ChunkBytes();
  if (coding.element == Element::kF32) {
    return At<Float4>(chunk, half * kPlaneBytes + 16 * (4 * g + column % 16 / 4));
  }
  if (!coding.coded()) {
    const char* words = chunk + column % 8 / 4 * kPlaneBytes + 16 * (4 * g + column % 32 / 8);
    const Float2 first = ReadPair(words, coding.element, half);
    const Float2 second = ReadPair(words, coding.element, 2 + half);
    return {{first.at[0], first.at[1], second.at[0], second.at[1]}};
  }
  const int lane = 4 * g + column % 16 / 4;
  const int group = column % 64 / 32;
  const int word = column % 32 / 16 * 2 + half;
  const Word codes = coding.bits == 8
                         ? At<Word>(chunk, group * kPlaneBytes + 16 * lane + 4 * word)
                         : UnpackCodes(coding, At<Word>(chunk, 16 * lane + 8 * group + 4 * half),
                                       ReadLowBits(coding, chunk, lane, group), group, word);
  const GroupScales scales = ReadScales(coding, piece, g, column % kCodedPieceColumns);
  const float scale = half == 0 ? scales.scale.at[0] : scales.scale.at[1];
  const float offset = half == 0 ? scales.offset.at[0] : scales.offset.at[1];
  Float4 weights;
  CULET_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int code =
        static_cast<signed char>(codes >> 8 * i) >> __builtin_ctz(coding.Magnification());
    weights.at[i] = scale * static_cast<float>(code + coding.lift) + offset;
  }
  return weights;
}

// As ReadEight(), from a row of weights.
CULET_DEVICE Eight ReadEightWeights(const Matrix& matrix, long row, int column, int count) {
  Eight v = {};
  CULET_UNROLL
  for (int first = 0; first < kThreadColumns; first += 4) {
    if (first >= count) continue;
    const Float4 four = ReadWeights(matrix, row, column + first);
    CULET_UNROLL
    for (int i = 0; i < 4; ++i) v.at[first + i] = four.at[i];
  }
  return OnlyFirst(v, count);
}

}  // namespace culet::cuda
