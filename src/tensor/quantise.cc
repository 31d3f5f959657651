#include "tensor/quantise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "base/error.h"
#include "tensor/byte_vectors.h"
#include "tensor/half.h"

namespace culet {
namespace {

using byte_vectors::Load;
using byte_vectors::Store;
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

constexpr int kColumnsAtOnce = 256;  // Any block divides it.
constexpr int kGridBlock = 32;
constexpr int kGridLevels = 8;
// A weight and the peak that it is compared with may each be half a bfloat16 step off the grid.
constexpr float kGridSlack = 0x1.04p-7F;
// The same half step, in steps of float16.
constexpr int kScaleSearchSteps = 8;

Floats Splat(float value) { return Floats{value, value, value, value}; }
float Sum(Floats lanes) { return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]); }

// To the nearest whole number, for magnitudes below 2^22.
template <typename T>
T Round(T value) {
  return (value + 0x1.8p23F) - 0x1.8p23F;
}

float RoundTo(Format format, float value) {
  if (format == Format::kBf16) return Bf16ToFloat(FloatToBf16(value));
  return format == Format::kF16 ? F16ToFloat(FloatToF16(value)) : value;
}

// The nearest level from -reach to reach - 1. NaN gives the lowest.
Floats NearestLevels(Floats steps, float reach) {
  const Floats low = Splat(-reach);
  const Floats high = Splat(reach - 1);
  steps = steps > low ? steps : low;
  return Round(steps < high ? steps : high);
}

template <int kCount>
std::array<int32_t, kCount> LevelsOf(const float* values, float scale, float reach) {
  const float inverse = scale == 0 ? 0 : 1 / scale;
  std::array<int32_t, kCount> levels;
  for (int i = 0; i < kCount; i += 4) {
    const Floats nearest = NearestLevels(Load<Floats>(values + i) * inverse, reach);
    Store(&levels[i], __builtin_convertvector(nearest, Ints));
  }
  return levels;
}

// The value furthest from zero, or NaN if any is not finite.
template <int kCount>
float Peak(const float* values) {
  Floats least = {};
  Floats most = {};
  Floats poison = {};
  for (int i = 0; i < kCount; i += 4) {
    const auto four = Load<Floats>(values + i);
    least = four < least ? four : least;
    most = four > most ? four : most;
    poison += four * 0.0F;
  }
  const float low = std::min(std::min(least[0], least[1]), std::min(least[2], least[3]));
  const float high = std::max(std::max(most[0], most[1]), std::max(most[2], most[3]));
  return (high > -low ? high : low) + Sum(poison);
}

// Tries the peak at and around the lowest level, and keeps the best least-squares scale.
template <int kCount>
float FitScale(const float* values, float peak, float reach) {
  if (!std::isnormal(peak)) return peak;
  float best_scale = -peak / reach;
  float best_gain = 0;
  for (const float beyond : {0.0F, 0.5F, -0.5F, -1.0F}) {
    const float inverse = -(reach + beyond) / peak;
    Floats products = {};
    Floats squares = {};
    for (int i = 0; i < kCount; i += 4) {
      const auto four = Load<Floats>(values + i);
      const Floats levels = NearestLevels(four * inverse, reach);
      products += four * levels;
      squares += levels * levels;
    }
    const float scale = Sum(products) / Sum(squares);
    const float gain = scale * Sum(products);  // What the scale takes off the squared error.
    if (gain > best_gain) {
      best_gain = gain;
      best_scale = scale;
    }
  }
  return best_scale;
}

// The size of a block's values at each level from 0 to 8; 0 for a level that it does not use.
using Grid = std::array<float, kGridLevels + 1>;

// Only the peak's side of zero has a level 8.
std::optional<Grid> GridWithPeakAt(int peak_level, const float* values, float peak) {
  const float inverse = static_cast<float>(peak_level) / peak;
  Grid grid = {};
  for (int i = 0; i < kGridBlock; ++i) {
    const float steps = values[i] * inverse;
    const float level = Round(steps);
    const bool is_near = std::abs(steps - level) <= kGridSlack * std::abs(level);
    if (!is_near || level <= -kGridLevels) return std::nullopt;
    grid[static_cast<int>(std::abs(level))] = std::abs(values[i]);
  }
  return grid;
}

float LeastSquaresStep(const Grid& grid) {
  double products = 0;
  double squares = 0;
  for (int level = 1; level <= kGridLevels; ++level) {
    products += static_cast<double>(grid[level]) * level;
    squares += grid[level] != 0 ? level * level : 0;
  }
  return static_cast<float>(products / squares);
}

bool Reproduces(float step, const Grid& grid, Format source) {
  for (int level = 1; level <= kGridLevels; ++level) {
    if (grid[level] != 0 && RoundTo(source, step * static_cast<float>(level)) != grid[level]) {
      return false;
    }
  }
  return true;
}

// A float16 step whose multiples round to the block's values. The source's rounding leaves a
// choice, and a model's own scales are likelier to be bfloat16, so those come first.
std::optional<float> ExactStep(const Grid& grid, Format source) {
  const float estimate = LeastSquaresStep(grid);
  for (const int away : {0, -1, 1}) {
    const float coarse = Bf16ToFloat(static_cast<uint16_t>(FloatToBf16(estimate) + away));
    const float step = RoundTo(Format::kF16, coarse);
    if (Reproduces(step, grid, source)) return step;
  }
  for (int tried = 0; tried <= 2 * kScaleSearchSteps; ++tried) {
    const int away = tried % 2 == 0 ? tried / 2 : -(tried + 1) / 2;
    const float step = F16ToFloat(static_cast<uint16_t>(FloatToF16(estimate) + away));
    if (Reproduces(step, grid, source)) return step;
  }
  return std::nullopt;
}

// The scale of the 4-bit grid that a block lies on, if it does. Its peak may be at any level.
std::optional<float> GridScale(const float* values, float peak, Format source) {
  if (!std::isnormal(peak)) return std::nullopt;
  std::optional<float> nearest;
  for (int peak_level = 1; peak_level <= kGridLevels; ++peak_level) {
    const std::optional<Grid> grid = GridWithPeakAt(peak_level, values, peak);
    if (!grid) continue;
    if (const std::optional<float> step = ExactStep(*grid, source)) {
      return std::copysign(*step, -peak);
    }
    if (!nearest) nearest = std::copysign(LeastSquaresStep(*grid), -peak);
  }
  return nearest;
}

// Returns the scale as the block now has it.
float StoreScale(uint8_t* to, float scale) {
  const uint16_t half = FloatToF16(scale);
  Store(to, half);
  return F16ToFloat(half);
}

void QuantiseQ4_0(const float* values, Format source, uint8_t* block) {
  const float peak = Peak<32>(values);
  const std::optional<float> on_grid = GridScale(values, peak, source);
  const float scale = StoreScale(block, on_grid ? *on_grid : FitScale<32>(values, peak, 8));
  const auto levels = LevelsOf<32>(values, scale, 8);
  for (int i = 0; i < 16; ++i) {
    block[2 + i] = static_cast<uint8_t>((levels[i] + 8) | (levels[i + 16] + 8) << 4);
  }
}

void QuantiseQ8_0(const float* values, Format source, uint8_t* block) {
  const float peak = Peak<32>(values);
  const float scale = StoreScale(block, GridScale(values, peak, source).value_or(peak / 127));
  const auto levels = LevelsOf<32>(values, scale, 128);
  // Other readers' kernels negate codes, which -128 does not survive.
  for (int i = 0; i < 32; ++i) block[2 + i] = static_cast<uint8_t>(std::max(levels[i], -127));
}

void QuantiseQ6_K(const float* values, uint8_t* block) {
  float scales[16];
  for (int group = 0; group < 16; ++group) {
    const float* first = values + 16 * group;
    scales[group] = FitScale<16>(first, Peak<16>(first), 32);
  }
  const float unit = StoreScale(block + 208, Peak<16>(scales) / -128);
  const auto multipliers = LevelsOf<16>(scales, unit, 128);
  std::memset(block, 0, 192);
  for (int group = 0; group < 16; ++group) {
    block[192 + group] = static_cast<uint8_t>(multipliers[group]);
    const int first = 16 * group;
    const auto levels = LevelsOf<16>(values + first, unit * multipliers[group], 32);
    uint8_t* low = block + 64 * (first / 128) + first % 64;
    uint8_t* high = block + 128 + 32 * (first / 128) + first % 32;
    for (int i = 0; i < 16; ++i) {
      const int code = levels[i] + 32;
      low[i] |= (code & 15) << (4 * (first / 64 % 2));
      high[i] |= (code >> 4) << (2 * (first / 32 % 4));
    }
  }
}

// Returns the end of what it wrote.
std::byte* QuantiseChunk(const Tensor& view, std::span<const float> values, std::byte* blocks) {
  const size_t elements = BlockElements(view.format);
  const size_t bytes = BlockBytes(view.format);
  for (size_t i = 0; i < values.size(); i += elements, blocks += bytes) {
    auto* block = reinterpret_cast<uint8_t*>(blocks);
    if (view.format == Format::kQ4_0) {
      QuantiseQ4_0(&values[i], *view.stored_as, block);
    } else if (view.format == Format::kQ8_0) {
      QuantiseQ8_0(&values[i], *view.stored_as, block);
    } else {
      QuantiseQ6_K(&values[i], block);
    }
  }
  return blocks;
}

// Calls use(values) for each chunk of the floats under a view.
template <typename Use>
void ForEachChunk(const Tensor& view, int64_t row, int64_t first_col, int64_t cols, Use use) {
  const Tensor source = {*view.stored_as, view.rows, view.cols, view.data};
  float buffer[kColumnsAtOnce];
  for (int64_t done = 0; done < cols; done += kColumnsAtOnce) {
    const std::span<float> values(buffer, std::min<size_t>(kColumnsAtOnce, cols - done));
    DecodeRow(source, row, first_col + done, values);
    use(values);
  }
}

void Compare(std::span<const float> weights, const float* quantised, Format source,
             QuantisationError& error) {
  Floats errors = {};
  Floats squares = {};
  for (size_t i = 0; i < weights.size(); i += 4) {
    const auto four = Load<Floats>(&weights[i]);
    const Floats apart = Load<Floats>(quantised + i) - four;
    errors += apart * apart;
    squares += four * four;
  }
  error.squared_error += Sum(errors);
  error.squared_weights += Sum(squares);
  for (size_t i = 0; error.exact && i < weights.size(); ++i) {
    error.exact = RoundTo(source, quantised[i]) == weights[i];
  }
}

}  // namespace

Tensor QuantisedView(const Tensor& floats, Format format) {
  const bool offered =
      format == Format::kQ4_0 || format == Format::kQ8_0 || format == Format::kQ6_K;
  if (!offered || !IsFloat(floats.format) || floats.cols % BlockElements(format) != 0) {
    Fail("cannot quantise rows of {} {} values to {}", floats.cols, FormatName(floats),
         FormatName(format));
  }
  Tensor view = floats;
  view.format = format;
  view.stored_as = floats.format;
  return view;
}

void QuantiseColumns(const Tensor& view, int64_t row, int64_t first_col, int64_t cols,
                     std::byte* blocks) {
  ForEachChunk(view, row, first_col, cols, [&](std::span<const float> values) {
    blocks = QuantiseChunk(view, values, blocks);
  });
}

QuantisationError& QuantisationError::operator+=(const QuantisationError& other) {
  squared_error += other.squared_error;
  squared_weights += other.squared_weights;
  exact = exact && other.exact;
  return *this;
}

double QuantisationError::Relative() const {
  return std::sqrt(squared_error / std::max(squared_weights, std::numeric_limits<double>::min()));
}

QuantisationError QuantiseAndMeasure(const Tensor& view, std::byte* blocks) {
  QuantisationError error;
  for (int64_t row = 0; row < view.rows; ++row) {
    ForEachChunk(view, row, 0, view.cols, [&](std::span<const float> values) {
      const Tensor made = {view.format, 1, std::ssize(values), blocks};
      blocks = QuantiseChunk(view, values, blocks);
      float quantised[kColumnsAtOnce];
      DecodeRow(made, 0, 0, {quantised, values.size()});
      Compare(values, quantised, *view.stored_as, error);
    });
  }
  return error;
}

}  // namespace culet
