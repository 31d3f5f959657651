// The bytes that the kernels work on. Plain data only: this file is compiled for every instruction
// set, and an inline function here could carry one set's instructions into another's code.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor/tensor.h"

namespace culet::cpu {

// Columns that share an activation scale, and output rows that one call of a product computes.
// They are equal so that a gated product can quantise what it has just made.
inline constexpr int kBlock = 32;

// A product's integer sums start at these bits, which are those of the float kSumBase. Adding an
// integer under 2^22 in size to the bits adds it to the float, so a sum needs no conversion.
inline constexpr int32_t kSumBaseBits = 0x4B400000;
inline constexpr float kSumBase = 12582912.0F;

// 32 activations as scale * codes, with the sums that zero points and offsets need.
struct alignas(16) ActivationBlock {
  int8_t codes[kBlock];  // -127 to 127.
  float scale;           // NaN if any activation is not finite.
  int32_t start;         // kSumBaseBits - the instruction set's kBlockZero * the sum of the codes.
  int32_t half_start;    // The same, of the first 16.
  float sum;             // scale * the sum of the codes.
};

// How packed weights are coded. "Half" has a scale for every 16 columns rather than 32; "Offset"
// has unsigned codes and an offset, where the others centre on zero; "Table" maps codes to levels.
enum class Coding : uint8_t {
  kFloat,
  k4,
  k4Offset,
  k4Table,
  k4Half,
  k4HalfOffset,
  k5,
  k5Offset,
  k6Half,
  k6Offset,
  k8,
  k8Offset,
  k4HalfTable,
  kBounded,  // See BoundedRun.
};

// A matrix cut into strips of two vectors' worth of rows, R, and padded with zero rows to a
// multiple of kBlock. A lane is an output row, so no sum is horizontal, and a token's result does
// not depend on how many tokens are multiplied with it.
//
// A float strip is [cols][R] of `format`, or for BF16 [pairs of cols][R][2]. A quantised strip is a
// series of spans, each:
//   scales [R] and perhaps offsets [R], of `format`;
//   perhaps, for each group, int8 scale multipliers [R] and perhaps offset multipliers [R];
//   for each group, planes of [R][4] bytes. Step s of a group covers its columns 4 s to 4 s + 3:
//     8 bits: plane s holds step s;
//     6 bits: three planes hold four steps. Each has one step in its low six bits, and above them
//     two bits of the fourth, from the lowest up;
//     else plane s / 2 holds its low four bits, in the low nibbles for even s. With 5 bits, bit s
//     of one more plane is the fifth.
// A span of k4HalfTable has no scales of its own, and float16 multipliers.
struct PackedMatrix {
  std::byte* data = nullptr;
  int rows = 0;
  int cols = 0;
  Coding coding = Coding::kFloat;
  Format format = Format::kF32;
  bool has_multipliers = false;
  bool fetch_across_pages = false;  // See WeightStream.
  int span_blocks = 1;
  int scale_bytes = 0;   // Of one span's scales.
  int header_bytes = 0;  // Of all that comes before a span's planes.
  size_t strip_bytes = 0;
  size_t unit_stride = 0;  // From the strips of one unit of kBlock rows to the next's.
  size_t bytes = 0;
  uint8_t levels[16] = {};  // For a table: each level plus 128.
};

inline constexpr int kBoundedCols = 16;
inline constexpr int kBoundedSetSum = 258;        // 127 times this fits in 16 bits.
inline constexpr int kBoundedPairSum = 128;       // And 255 times this.
inline constexpr int kBoundedMultiplier = 16383;  // Four sets times this fit in 32.

// Float weights rounded to about 7.5 bits, in such a way that eight products with activation codes
// can be added in 16 bits. Without a byte dot product that halves the work of plain 8-bit codes.
//
// Columns 0 and 1 of a run's four steps are one set of a row, and columns 2 and 3 the other. A
// weight is its row's scale times its set's multiplier times its code. The sizes of a set's codes
// add up to at most kBoundedSetSum, and the two in one step to a size of at most kBoundedPairSum.
// A unit is one strip: its rows' float32 scales, then its runs.
struct BoundedRun {
  int8_t codes[kBoundedCols / 4][kBlock][4];
  int16_t multipliers[kBlock][2];
};

inline constexpr int kRankGroup = 4;
inline constexpr int kFloatRunBytes = 4 * kBlock;
inline constexpr int kCompactRunBytes = 2 * kBlock;

// An adapter's update to a matrix, in runs of kBlock numbers, padded with zeros. A run is float32,
// against float activations. A compact one is BF16, against ActivationBlocks: its word i holds
// numbers i and i + 16.
//   down [rank / kRankGroup][blocks of columns][kRankGroup] runs
//   up   [units][rank] runs, times the update's scale
struct PackedLowRank {
  std::byte* down = nullptr;
  std::byte* up = nullptr;
  int rank = 0;  // A multiple of kRankGroup.
  int cols = 0;
  bool compact = false;
  size_t group_bytes = 0;
  size_t unit_bytes = 0;
};

// Rows `stride` bytes apart.
struct RowSpan {
  std::byte* data = nullptr;
  size_t stride = 0;
};

// One KV head's part of a page is a KeyValueScales, then keys, then values, both in words. A word
// is two int16 of peak 4095, two int8 in an 8-bit cache, or one float with `exact`.
//   keys   [stored_key_words][64 positions]        a word holds adjacent channels
//   values [64 or 32 position words][value_lanes]  a word holds adjacent positions
// Stored numbers are always finite: a row that is not has the scale NaN. A slot that a query does
// not see therefore adds exactly zero, whatever was left in it.
//
// On a K=V layer only the keys' turned channels are stored, times key_factor; the values stand in
// for the others, and query_gains makes up for both.
//
// Eight bits are too few for a row with outlying channels. So keys, values and queries are then
// mixed by an orthogonal transform, which keeps every dot product and is undone on the output.
struct HeadLayout {
  int head_dim = 0;
  int number_bytes = 0;
  int key_words = 0;  // Of a whole key.
  int stored_key_words = 0;
  int value_lanes = 0;   // head_dim rounded up to kValueLaneMultiple.
  int turned_pairs = 0;  // 0: whole keys are stored.
  bool mixed = false;
  float key_factor = 1;
  const float* query_gains = nullptr;  // [head_dim]
  size_t values_offset = 0;
  size_t bytes = 0;
  size_t scratch_bytes = 0;  // For the whole words of a head that does not store them.
};

inline constexpr int kMixedChannels = 64;  // Mixed with one another.

// Values stand in for keys in runs of this many channels.
inline constexpr int kTurnedPairMultiple = 16;
inline constexpr int kValueLaneMultiple = 64;
inline constexpr int kMaxHeadDim = 512;

struct KeyValueScales {
  float keys[64];
  float values[64];
};

// A softmax-weighted sum over some positions, not yet divided. The numerator, of value_lanes
// floats, lies right after it.
struct alignas(64) PartialSum {
  float max_score;
  float denominator;  // 0 over no positions.
};

// One head of one row, ready for the keys.
struct alignas(64) Query {
  int32_t words[kMaxHeadDim];
  float scale;
  int begin;  // The positions that it sees.
  int end;
};

inline constexpr int kMaxQueries = 96;  // In one call of attend_page.

// One head's keys and values for up to kBlockKeys rows that all see one another. They follow it, as
// int16 or, with `exact`, as floats:
//   keys   [kBlockKeys][head_dim]
//   values [head_dim][kBlockKeys]
struct alignas(64) KeyBlock {
  float key_scale;  // Either is NaN if any of its numbers is not finite.
  float value_scale;
  int keys;
};

inline constexpr int kBlockKeys = 96;      // Part of the arithmetic.
inline constexpr int kMutualQueries = 64;  // In one call of attend_blocks.

// What a gated product clamps its two factors and its result to: each a minimum and a maximum.
struct GateBounds {
  float gate[2];
  float up[2];
  float out[2];
};

}  // namespace culet::cpu
