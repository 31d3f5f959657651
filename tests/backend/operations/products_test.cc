#include <cmath>
#include <numbers>

#include "backend/operations/harness.h"
#include "backend/operations/matrices.h"
#include "tensor/random_tensor.h"

namespace culet {
namespace {

using Products = EachBackend;
CULET_FOR_EACH_BACKEND(Products);

double Gelu(double x) {
  return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

TEST_P(Products, EveryFormatIsMultipliedWithoutLoss) {
  Inputs on_int8(7, 768, 1);
  SnapToInt8(on_int8);
  for (const OwnedTensor& weight : EveryFormat(45, 768)) {
    const Format format = weight.view.format;
    const bool meets_bf16 = format == Format::kBf16 || format == Format::kMlxMxfp8 ||
                            (OnGpu() && format == Format::kF16);
    const Inputs x = meets_bf16 ? SnappedToBf16(on_int8) : on_int8;
    const auto linear = [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight.view); };
    for (const Precision precision : {Precision::kFast, Precision::kExact}) {
      ExpectProducts(Run(linear, x.rows, {.precision = precision}), weight.view, x);
    }
  }
}

TEST_P(Products, TheLargestCodesAndActivationsDoNotSaturate) {
  Inputs x(26, 256, 1);
  for (int token = 0; token < x.rows; ++token) std::fill_n(x[token], 256, token % 2 * 2 - 1);
  const std::vector<float> ones(64 * 8, 1.0F);
  const auto* factors = reinterpret_cast<const std::byte*>(ones.data());
  for (const std::byte fill : {std::byte{0xFF}, std::byte{0}}) {
    const std::vector<std::byte> codes(64 * 256, fill);
    for (const int bits : {4, 5, 6, 8}) {
      const Tensor weight{
          Format::kMlxAffine, 64, 256, codes.data(), {bits, 32, Format::kF32, factors, factors}};
      const auto linear = [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight); };
      for (const int chunk : {2, 26})
        ExpectProducts(Run(linear, x.rows, {.chunk = chunk, .threads = 1}), weight, x);
    }
  }
}

// A sum of codes that centre on zero starts from the activations' own sum.
TEST_P(Products, NeitherDoTheLargestCodesAroundAZeroPoint) {
  Inputs x(26, 256, 1);
  for (int token = 0; token < x.rows; ++token) std::fill_n(x[token], 256, token % 2 * 2 - 1);
  Inputs flat(64, 256, 2);
  for (int row = 0; row < flat.rows; ++row) std::fill_n(flat[row], 256, row % 2 * 2 - 1);
  for (const Format format : {Format::kQ4_0, Format::kQ6_K, Format::kQ8_0}) {
    const Tensor weight = QuantisedView(flat.View(), format);
    const auto linear = [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight); };
    for (const int chunk : {2, 26})
      ExpectProducts(Run(linear, x.rows, {.chunk = chunk, .threads = 1}), weight, x);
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
