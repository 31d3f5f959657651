#include "tensor/random_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/split_mix.h"
#include "tensor/codes.h"
#include "tensor/float8.h"
#include "tensor/half.h"

namespace culet {
namespace {

class RandomBits {
 public:
  explicit RandomBits(uint64_t seed) : state_(seed) { state_ = Next(); }

  uint64_t Next() { return SplitMix(state_ += kSplitMixStep); }

  // Uniform in [-1, 1].
  float Signed() { return static_cast<float>(static_cast<int32_t>(Next())) * 0x1p-31F; }

  // Bell-shaped, with a deviation of 1.
  float Bell() {
    const uint64_t bits = Next();
    constexpr uint64_t kThird = (1 << 21) - 1;
    const uint64_t sum = (bits & kThird) + ((bits >> 21) & kThird) + ((bits >> 42) & kThird);
    return static_cast<float>(static_cast<int32_t>(sum) - (3 << 20)) * 0x1p-20F;
  }

 private:
  uint64_t state_;
};

// Fills `bytes` with what `next_word` returns.
template <typename NextWord>
void Fill(std::span<std::byte> bytes, NextWord next_word) {
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    const uint64_t word = next_word();
    std::memcpy(bytes.data(), &word, 8);
  }
  const uint64_t word = next_word();
  std::memcpy(bytes.data(), &word, bytes.size());
}

uint32_t Encode(Format format, float value) {
  if (format == Format::kF32) return std::bit_cast<uint32_t>(value);
  return format == Format::kF16 ? FloatToF16(value) : FloatToBf16(value);
}

void FillFloats(Format format, float deviation, RandomBits random, std::span<std::byte> bytes) {
  const auto draw = [&] { return uint64_t{Encode(format, deviation * random.Bell())}; };
  if (format == Format::kF32) {
    Fill(bytes, [&] {
      const uint64_t low = draw();
      return low | (draw() << 32);
    });
    return;
  }
  // Drawing from values that are rounded already is several times faster than rounding each.
  std::array<uint16_t, 4096> values;
  for (size_t i = 0; i < values.size(); i += 2) {
    values[i] = static_cast<uint16_t>(draw());
    values[i + 1] = values[i] ^ 0x8000;
  }
  Fill(bytes, [&] {
    const uint64_t bits = random.Next();
    const auto at = [&](int shift) { return uint64_t{values[(bits >> shift) & 4095]} << shift; };
    return at(0) | at(16) | at(32) | at(48);
  });
}

struct Moments {
  double mean = 1;
  double square = 1;
};

template <typename ValueOf>
Moments MomentsOf(int count, ValueOf value_of) {
  Moments sum = {0, 0};
  for (int i = 0; i < count; ++i) {
    const double value = value_of(i);
    sum.mean += value / count;
    sum.square += value * value / count;
  }
  return sum;
}

// Where a block keeps its scale (any offset follows it), and the range of its multipliers.
struct BlockFacts {
  int scale_at = 0;
  int least_multiplier = 1;
  int multipliers = 1;
};

BlockFacts FactsOf(Format format) {
  switch (format) {
    case Format::kQ2_K:
      return {80, 0, 16};
    case Format::kQ3_K:
      return {108, -32, 64};
    case Format::kQ4_K:
    case Format::kQ5_K:
      return {0, 0, 64};
    case Format::kQ6_K:
      return {208, -128, 256};
    case Format::kIq4Xs:
      return {0, -32, 64};
    default:
      return {};
  }
}

// The scale and offset with which random codes and multipliers have zero mean and this deviation.
std::pair<double, double> TypicalScaleAndOffset(const Tensor& tensor, float deviation) {
  const CodeScheme scheme = SchemeOf(tensor);
  const BlockFacts facts = FactsOf(tensor.format);
  const Moments level = MomentsOf(1 << scheme.bits, [&](int code) {
    return scheme.table != nullptr ? int{scheme.table[code]} : code - scheme.zero;
  });
  const Moments multiplier =
      MomentsOf(facts.multipliers, [&](int i) { return facts.least_multiplier + i; });
  const double centre = scheme.has_offsets ? level.mean : 0;
  const double square = multiplier.square * (level.square + centre * centre) -
                        2 * centre * centre * multiplier.mean * multiplier.mean;
  const double scale = deviation / std::sqrt(square);
  // Offset multipliers are negative already.
  return {scale, (scheme.has_multipliers ? centre : -centre) * scale};
}

struct EncodedScale {
  uint32_t scale;
  uint32_t offset;
};
using ScaleChoices = std::array<EncodedScale, 256>;

uint32_t NearestE8M0(double value) {
  return static_cast<uint32_t>(
      std::clamp(std::round(std::log2(std::abs(value))) + 127, 0.0, 254.0));
}

uint32_t NearestE4M3(double value) {
  uint32_t code = 0;
  while (code < 126 && kE4M3Values[code] + kE4M3Values[code + 1] < 2 * std::abs(value)) ++code;
  return value < 0 ? code + 128 : code;
}

uint32_t EncodeScale(const Tensor& tensor, double scale) {
  // The scheme of E2M1 has doubled levels and halved scales.
  switch (tensor.format) {
    case Format::kMxfp4:
    case Format::kMlxMxfp4:
      return NearestE8M0(2 * scale);
    case Format::kMlxNvfp4:
      return NearestE4M3(2 * scale);
    default:
      return Encode(SchemeOf(tensor).scale_format, static_cast<float>(scale));
  }
}

double DrawFactor(RandomBits& random) { return 0.96 * (1 + 0.5 * random.Signed()); }

ScaleChoices DrawScales(const Tensor& tensor, float deviation, RandomBits& random) {
  const auto [scale, offset] = TypicalScaleAndOffset(tensor, deviation);
  const Format format = SchemeOf(tensor).scale_format;
  ScaleChoices choices;
  for (size_t i = 0; i < choices.size(); ++i) {
    const double factor = (i % 2 == 0 ? 1 : -1) * DrawFactor(random);
    const double skew = 1 + 0.1 * random.Signed();
    choices[i] = {EncodeScale(tensor, scale * factor),
                  Encode(format, static_cast<float>(offset * factor * skew))};
  }
  return choices;
}

// Writes `count` scales of type Scale, `stride` bytes apart; and offsets too, unless that is null.
template <typename Scale>
void WriteScales(const ScaleChoices& choices, RandomBits random, size_t count, size_t stride,
                 std::byte* scales, std::byte* offsets) {
  for (size_t i = 0; i < count; ++i) {
    const EncodedScale& choice = choices[random.Next() % choices.size()];
    std::memcpy(scales + i * stride, &choice.scale, sizeof(Scale));
    if (offsets != nullptr) std::memcpy(offsets + i * stride, &choice.offset, sizeof(Scale));
  }
}

void FillQuantised(Tensor& tensor, float deviation, RandomBits random, std::byte* bytes) {
  const size_t code_bytes = tensor.rows * tensor.RowBytes();
  Fill({bytes, code_bytes}, [codes = RandomBits(random.Next())]() mutable { return codes.Next(); });
  const ScaleChoices choices = DrawScales(tensor, deviation, random);
  const CodeScheme scheme = SchemeOf(tensor);
  const size_t spans = tensor.rows * tensor.cols / scheme.span;
  if (tensor.format == Format::kMlxMxfp4 || tensor.format == Format::kMlxNvfp4) {
    WriteScales<uint8_t>(choices, random, spans, 1, bytes + code_bytes, nullptr);
    tensor.mlx.scales = bytes + code_bytes;
    return;
  }
  if (tensor.format == Format::kMlxAffine || tensor.format == Format::kW4A16) {
    const size_t width = BlockBytes(scheme.scale_format);
    std::byte* scales = bytes + code_bytes;
    std::byte* biases = scheme.has_offsets ? scales + spans * width : nullptr;
    const auto write = width == 4 ? WriteScales<uint32_t> : WriteScales<uint16_t>;
    write(choices, random, spans, width, scales, biases);
    tensor.mlx.scales = scales;
    tensor.mlx.biases = biases;
    return;
  }
  std::byte* scales = bytes + FactsOf(tensor.format).scale_at;
  const auto write = tensor.format == Format::kMxfp4 ? WriteScales<uint8_t> : WriteScales<uint16_t>;
  write(choices, random, spans, BlockBytes(tensor.format), scales,
        scheme.has_offsets ? scales + 2 : nullptr);
}

void FillMxfp8(Tensor& tensor, float deviation, RandomBits random, std::byte* bytes) {
  constexpr int kMagnitudes = 127;  // The code after them is NaN.
  const size_t count = tensor.rows * tensor.cols;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t bits = random.Next();
    bytes[i] = static_cast<std::byte>((bits >> 8) % kMagnitudes | (bits & 128));
  }
  const Moments level = MomentsOf(kMagnitudes, [](int code) { return kE4M3Values[code]; });
  for (size_t i = 0; i < count / 32; ++i) {
    const double scale = DrawFactor(random) * deviation / std::sqrt(level.square);
    bytes[count + i] = static_cast<std::byte>(NearestE8M0(scale));
  }
  tensor.mlx.scales = bytes + count;
}

}  // namespace

OwnedTensor RandomTensor(Format format, int64_t rows, int64_t cols, float deviation, uint64_t seed,
                         MlxGroups mlx) {
  Tensor tensor = {.format = format, .rows = rows, .cols = cols};
  if (format == Format::kMlxAffine || format == Format::kW4A16) {
    tensor.mlx = {mlx.bits == 0 ? 4 : mlx.bits, mlx.group == 0 ? 64 : mlx.group, mlx.scale_format};
  }
  const int span = HasCodes(format) ? std::max(SchemeOf(tensor).span, 32) : BlockElements(format);
  if (rows <= 0 || cols <= 0 || cols % span != 0) {
    Fail("cannot make a {} tensor of [{}, {}]: its rows hold one or more blocks of {}",
         FormatName(tensor), rows, cols, span);
  }
  std::shared_ptr<std::byte[]> bytes(new std::byte[tensor.TotalBytes()]);
  tensor.data = bytes.get();
  if (IsFloat(format)) {
    FillFloats(format, deviation, RandomBits(seed), {bytes.get(), tensor.TotalBytes()});
  } else if (format == Format::kMlxMxfp8) {
    FillMxfp8(tensor, deviation, RandomBits(seed), bytes.get());
  } else {
    FillQuantised(tensor, deviation, RandomBits(seed), bytes.get());
  }
  return {tensor, std::move(bytes)};
}

}  // namespace culet
