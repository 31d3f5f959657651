#include <cmath>
#include <numbers>

#include "backend/cpu/harness.h"
#include "tensor/half.h"
#include "tensor/quantise.h"
#include "tensor/random_tensor.h"

namespace culet {
namespace {

using Products = EachIsa;
CULET_FOR_EACH_ISA(Products);

// Rows that fill no whole strip, in every format.
std::vector<OwnedTensor> EveryFormat(int rows, int cols) {
  std::vector<OwnedTensor> tensors;
  tensors.reserve(kFormatCount);
  for (int format = 0; format < static_cast<int>(Format::kMlxAffine); ++format) {
    tensors.push_back(RandomTensor(static_cast<Format>(format), rows, cols, 0.05F, format));
  }
  for (const int bits : {2, 3, 4, 5, 6, 8}) {
    for (const auto& [group, scales] :
         {std::pair{32, Format::kF32}, {64, Format::kBf16}, {128, Format::kF16}}) {
      tensors.push_back(
          RandomTensor(Format::kMlxAffine, rows, cols, 0.05F, bits, {bits, group, scales}));
    }
  }
  for (const Format format : {Format::kMlxMxfp4, Format::kMlxNvfp4, Format::kMlxMxfp8}) {
    tensors.push_back(RandomTensor(format, rows, cols, 0.05F, 1));
  }
  for (const MlxGroups& groups : {MlxGroups{4, 32}, MlxGroups{4, 128, Format::kF32}}) {
    tensors.push_back(RandomTensor(Format::kW4A16, rows, cols, 0.05F, 2, groups));
  }
  const OwnedTensor floats = RandomTensor(Format::kF16, rows, cols, 0.05F, 3);
  for (const Format format : {Format::kQ4_0, Format::kQ8_0, Format::kQ6_K}) {
    tensors.push_back({QuantisedView(floats.view, format), floats.storage});
  }
  return tensors;
}

struct Expected {
  double value = 0;
  double size = 0;  // The sum of the terms' magnitudes, which bounds the rounding error.
};

std::vector<Expected> Multiply(const Tensor& weight, const float* x) {
  std::vector<Expected> out(weight.rows);
  Row row(weight.cols);
  for (int r = 0; r < weight.rows; ++r) {
    DecodeRow(weight, r, 0, row);
    for (int c = 0; c < weight.cols; ++c) {
      out[r].value += static_cast<double>(row[c]) * x[c];
      out[r].size += std::abs(row[c] * x[c]);
    }
  }
  return out;
}

double Gelu(double x) {
  return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

// Puts every block of 32 on its own int8 grid, so that `fast` loses nothing either.
void SnapToInt8(Inputs& inputs) {
  for (float* block = inputs[0]; block < inputs[0] + inputs.values.size(); block += 32) {
    float peak = 0;
    for (int i = 0; i < 32; ++i) peak = std::max(peak, std::abs(block[i]));
    for (int i = 0; i < 32; ++i) block[i] = std::round(block[i] / peak * 127) * (peak / 127);
  }
}

Inputs SnappedToBf16(Inputs inputs) {
  for (float& value : inputs.values) value = Bf16ToFloat(FloatToBf16(value));
  return inputs;
}

void ExpectProducts(const Rows& outputs, const Tensor& weight, const Inputs& x) {
  for (int token = 0; token < x.rows; ++token) {
    const std::vector<Expected> expected = Multiply(weight, x[token]);
    for (int r = 0; r < weight.rows; ++r) {
      ASSERT_NEAR(outputs[token][r], expected[r].value, 2e-6 * expected[r].size)
          << FormatName(weight) << ", token " << token << ", row " << r;
    }
  }
}

TEST_P(Products, EveryFormatIsMultipliedWithoutLoss) {
  Inputs on_int8(7, 768, 1);
  SnapToInt8(on_int8);
  for (const OwnedTensor& weight : EveryFormat(45, 768)) {
    const Format format = weight.view.format;
    const bool held_as_bf16 = format == Format::kBf16 || format == Format::kMlxMxfp8;
    const Inputs x = held_as_bf16 ? SnappedToBf16(on_int8) : on_int8;
    const auto linear = [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight.view); };
    for (const Precision precision : {Precision::kFast, Precision::kExact}) {
      ExpectProducts(Run(linear, x.rows, {.precision = precision}), weight.view, x);
    }
  }
}

TEST_P(Products, TheLargestCodesAndActivationsDoNotSaturate) {
  Inputs x(22, 256, 1);
  for (int token = 0; token < x.rows; ++token) std::fill_n(x[token], 256, token % 2 * 2 - 1);
  const std::vector<float> ones(32 * 8, 1.0F);
  const auto* factors = reinterpret_cast<const std::byte*>(ones.data());
  for (const std::byte fill : {std::byte{0xFF}, std::byte{0}}) {
    const std::vector<std::byte> codes(32 * 256, fill);
    for (const int bits : {4, 5, 6, 8}) {
      const Tensor weight{
          Format::kMlxAffine, 32, 256, codes.data(), {bits, 32, Format::kF32, factors, factors}};
      const auto linear = [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight); };
      for (const int chunk : {2, 22})
        ExpectProducts(Run(linear, x.rows, {.chunk = chunk}), weight, x);
    }
  }
}

TEST_P(Products, NoTileOrThreadCountChangesABit) {
  const Inputs x(29, 768, 2);  // A panel and a half.
  for (const OwnedTensor& weight : EveryFormat(70, 768)) {
    const auto linear = [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight.view); };
    const Rows alone = Run(linear, x.rows, {.chunk = 1, .threads = 1});
    for (const int chunk : {2, 3, 4, 5, 6, 8, 9, 20, 29}) {
      ASSERT_EQ(Run(linear, x.rows, {.chunk = chunk, .threads = 1 + chunk % 3}), alone)
          << FormatName(weight.view) << ", chunk " << chunk;
    }
  }
}

TEST_P(Products, FloatMatricesMayHaveAnyShape) {
  for (const int cols : {1, 8, 37}) {
    const Inputs x = SnappedToBf16(Inputs(3, cols, 3));
    const OwnedTensor weight = RandomTensor(Format::kBf16, 5, cols, 1, 4);
    const auto linear = [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight.view); };
    ExpectProducts(Run(linear, x.rows, {}), weight.view, x);
  }
}

TEST_P(Products, ANonFiniteActivationPoisonsItsRowAndNoOther) {
  const OwnedTensor weight = RandomTensor(Format::kQ4_0, 32, 64, 1, 5);
  Inputs x(4, 64, 6);
  x[1][40] = NAN;
  x[2][3] = INFINITY;
  const Rows out = Run([&](auto& ops) { return ops.Linear(x.Read(ops), weight.view); }, 4, {});
  for (int token = 0; token < 4; ++token) {
    for (const float value : out[token]) ASSERT_EQ(std::isnan(value), token == 1 || token == 2);
  }
}

TEST_P(Products, AGatedProductQuantisesAsASeparatePassWould) {
  const Inputs x(250, 256, 7);
  const OwnedTensor gate = RandomTensor(Format::kQ4_K, 96, 256, 0.1F, 1);
  const OwnedTensor up = RandomTensor(Format::kF16, 96, 256, 0.1F, 2);
  const OwnedTensor down = RandomTensor(Format::kQ5_1, 40, 96, 0.1F, 3);
  const auto fused = [&](ProgramBuilder& ops) {
    return ops.Linear(ops.GatedLinear(x.Read(ops), gate.view, up.view), down.view);
  };
  const auto apart = [&](ProgramBuilder& ops) {
    const Value in = x.Read(ops);
    const Value gated = ops.Linear(in, gate.view);
    return ops.Linear(ops.GeluGate(gated, ops.Linear(in, up.view)), down.view);
  };
  EXPECT_EQ(Run(fused, x.rows, {.chunk = 250}), Run(apart, x.rows, {.chunk = 7}));
}

TEST_P(Products, ExpertsAreChosenWeightedAndScaled) {
  constexpr int kExperts = 7;
  constexpr int kActive = 3;
  const Inputs x(20, 64, 8);
  Inputs scores(20, kExperts, 9);
  std::fill_n(scores[0], kExperts, 0.5F);  // A tie goes to the lower index.
  std::vector<OwnedTensor> storage;
  std::vector<op::Expert> experts;
  for (int e = 0; e < kExperts; ++e) {
    const auto matrix = [&](int rows, int cols) {
      return storage.emplace_back(RandomTensor(Format::kQ8_0, rows, cols, 0.1F, storage.size()))
          .view;
    };
    experts.push_back({matrix(96, 64), matrix(96, 64), matrix(64, 96), 0.5F + 0.2F * e});
  }
  const auto routed = [&](ProgramBuilder& ops) {
    const Value in = x.Read(ops);
    return ops.RoutedExperts(in, scores.Read(ops), experts, kActive);
  };
  const Rows exact = Run(routed, x.rows, {.precision = Precision::kExact});
  const Rows fast = Run(routed, x.rows, {});
  EXPECT_EQ(Run(routed, x.rows, {.chunk = 1, .threads = 3}), fast);

  for (int token = 0; token < x.rows; ++token) {
    std::vector<std::pair<float, int>> ranked;
    ranked.reserve(kExperts);
    for (int e = 0; e < kExperts; ++e) ranked.emplace_back(-scores[token][e], e);
    std::ranges::sort(ranked);
    ranked.resize(kActive);
    double total = 0;
    for (const auto& [minus_score, e] : ranked) total += std::exp(-minus_score);
    std::vector<double> expected(64);
    for (const auto& [minus_score, e] : ranked) {
      const auto gate = Multiply(experts[e].gate, x[token]);
      const auto up = Multiply(experts[e].up, x[token]);
      Row inner(96);
      for (int i = 0; i < 96; ++i) inner[i] = static_cast<float>(Gelu(gate[i].value) * up[i].value);
      const auto down = Multiply(experts[e].down, inner.data());
      const double weight = std::exp(-minus_score) / total * experts[e].scale;
      for (int i = 0; i < 64; ++i) expected[i] += weight * down[i].value;
    }
    for (int i = 0; i < 64; ++i) {
      ASSERT_NEAR(exact[token][i], expected[i], 5e-6);
      ASSERT_NEAR(fast[token][i], expected[i], 0.03);
    }
  }
}

TEST_P(Products, GeluHoldsFromTinyToHuge) {
  Inputs gate(1, 400, 1);
  Inputs ones(1, 400, 1);
  std::ranges::fill(ones.values, 1.0F);
  for (int i = 0; i < 400; ++i) gate[0][i] = std::pow(1.1F, i / 2 - 100) * (i % 2 == 0 ? 1 : -1);
  const auto gelu = [&](ProgramBuilder& ops) {
    const Value in = gate.Read(ops);
    return ops.GeluGate(in, ones.Read(ops));
  };
  const Row out = Run(gelu, 1, {}).front();
  for (int i = 0; i < 400; ++i) {
    ASSERT_NEAR(out[i], Gelu(gate[0][i]), 3e-7 * std::abs(gate[0][i])) << gate[0][i];
  }
}

}  // namespace
}  // namespace culet
