#include "backend/cpu/bounded_packer.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "base/arithmetic.h"

namespace culet::cpu {
namespace {

// One step of a run: two columns of its first set, then two of its second.
using StepFloats = float __attribute__((vector_size(16)));
using StepInts = int32_t __attribute__((vector_size(16)));

constexpr int kRunSteps = kBoundedCols / 4;
// The bounds, less the half that rounding may add to each code.
constexpr float kSetRoom = kBoundedSetSum - kRunSteps;
constexpr float kPairRoom = kBoundedPairSum - 1;

StepFloats LoadStep(const float* values) {
  StepFloats step;
  std::memcpy(&step, values, sizeof step);
  return step;
}

StepFloats Sizes(StepFloats x) {
  return std::bit_cast<StepFloats>(std::bit_cast<StepInts>(x) & 0x7FFFFFFF);
}
StepFloats Partners(StepFloats x) { return __builtin_shufflevector(x, x, 1, 0, 3, 2); }
StepFloats Greater(StepFloats a, StepFloats b) { return a > b ? a : b; }

// In each lane, the smallest unit in which the codes of its set keep their bounds.
StepFloats FinestUnits(const float* run) {
  StepFloats sum = {};
  StepFloats peak = {};
  for (int step = 0; step < kRunSteps; ++step) {
    const StepFloats values = LoadStep(run + 4 * step);
    sum += Sizes(values);
    peak = Greater(peak, Greater(Sizes(values), Sizes(values + Partners(values))));
  }
  // In this order a NaN, which the sum keeps, comes through.
  return Greater(Greater(peak, Partners(peak)) * (1 / kPairRoom),
                 (sum + Partners(sum)) * (1 / kSetRoom));
}

void PackRun(const float* values, float scale, int lane, BoundedRun& run) {
  const StepInts multipliers = __builtin_convertvector(FinestUnits(values) / scale, StepInts) + 1;
  run.multipliers[lane][0] = static_cast<int16_t>(multipliers[0]);
  run.multipliers[lane][1] = static_cast<int16_t>(multipliers[2]);
  const StepFloats inverse = 1 / (__builtin_convertvector(multipliers, StepFloats) * scale);
  for (int step = 0; step < kRunSteps; ++step) {
    // 1.5 * 2^23 leaves the nearest integer in the low bits.
    const auto codes = std::bit_cast<StepInts>(LoadStep(values + 4 * step) * inverse + 12582912.0F);
    for (int i = 0; i < 4; ++i) run.codes[step][lane][i] = static_cast<int8_t>(codes[i]);
  }
}

}  // namespace

PackedMatrix DescribeBounded(int rows, int cols) {
  PackedMatrix matrix{.rows = rows, .cols = RoundUp(cols, kBlock), .coding = Coding::kBounded};
  matrix.header_bytes = kBlock * sizeof(float);
  matrix.strip_bytes = matrix.header_bytes + matrix.cols / kBoundedCols * sizeof(BoundedRun);
  matrix.unit_stride = matrix.strip_bytes;
  matrix.bytes = DivideUp(rows, kBlock) * matrix.unit_stride;
  return matrix;
}

void PackBoundedRow(std::span<const float> values, const PackedMatrix& matrix, int row) {
  StepFloats coarsest = {};
  StepFloats poison = {};  // 0, or NaN.
  for (size_t col = 0; col < values.size(); col += kBoundedCols) {
    const StepFloats units = FinestUnits(&values[col]);
    coarsest = Greater(coarsest, units);
    poison += units * 0;
  }
  const float scale =
      std::max(coarsest[0], coarsest[2]) / (kBoundedMultiplier - 1) + (poison[0] + poison[2]);
  std::byte* unit = matrix.data + row / kBlock * matrix.unit_stride;
  std::memcpy(unit + row % kBlock * sizeof scale, &scale, sizeof scale);
  if (!(scale > 1e-36F)) return;  // Its codes stay zero.
  auto* run = reinterpret_cast<BoundedRun*>(unit + matrix.header_bytes);
  for (size_t col = 0; col < values.size(); col += kBoundedCols) {
    PackRun(&values[col], scale, row % kBlock, *run++);
  }
}

}  // namespace culet::cpu
