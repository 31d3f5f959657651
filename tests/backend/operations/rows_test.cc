#include <cmath>

#include "backend/operations/harness.h"
#include "base/error.h"

namespace culet {
namespace {

using RowOperations = EachBackend;
CULET_FOR_EACH_BACKEND(RowOperations);

TEST_P(RowOperations, NormsEachRunByItself) {
  for (const int width : {3, 16, 100, 1536}) {
    const Inputs x(2, 3 * width, 1, 1e-3F);  // Small enough for epsilon to count.
    const Inputs gain(1, width, 2, 900);
    const Rows out =
        Run([&](auto& ops) { return ops.Norm(x.Read(ops), gain.values, 0.5F); }, 2, {});
    for (int i = 0; i < 3 * width; ++i) {
      const float* run = x[1] + i / width * width;
      const double mean_square = std::inner_product(run, run + width, run, 0.0) * 0.25 / width;
      const double expected =
          0.5 * x[1][i] / std::sqrt(mean_square + kEpsilon) * gain[0][i % width];
      ASSERT_NEAR(out[1][i], expected, 1e-6 * std::abs(expected));
    }
  }
}

TEST_P(RowOperations, ANormThatOverflowsGivesNanRatherThanZeros) {
  const Inputs x(1, 64, 1, 1e25F);
  const Rows out = Run([&](auto& ops) { return ops.NormWithoutGain(x.Read(ops), 64); }, 1, {});
  EXPECT_TRUE(std::isnan(out[0][0]));
}

TEST_P(RowOperations, AGlobalHeadTurns64PairsWithAnglesOfFloat64) {
  const Inputs x(1, 2 * 512, 1);
  const auto rotate = [&](auto& ops) { return ops.Rotate(x.Read(ops), {512, 64, 1e6}); };
  for (const int position : {1, 100000, 262143}) {
    const Row out = Run(rotate, 1, {.first_position = position}).front();
    for (int head = 0; head < 1024; head += 512) {
      for (int i = 0; i < 256; ++i) {
        const double angle = i < 64 ? position * std::pow(1e6, -2.0 * i / 512) : 0;
        const double low = x[0][head + i];
        const double high = x[0][head + 256 + i];
        ASSERT_NEAR(out[head + i], low * std::cos(angle) - high * std::sin(angle), 1e-6);
        ASSERT_NEAR(out[head + 256 + i], high * std::cos(angle) + low * std::sin(angle), 1e-6);
      }
    }
  }
}

TEST(ProgramBuilder, RefusesShapesThatDoNotFit) {
  const Inputs narrow(1, 8, 1);
  const Inputs wide(1, 12, 1);
  ProgramBuilder ops(kEpsilon);
  const Value a = narrow.Read(ops);
  const Value b = wide.Read(ops);
  EXPECT_THROW(ops.Add(a, b), Error);
  EXPECT_THROW(ops.Add(a, ops.SelectRows(a)), Error);
  EXPECT_THROW(ops.Linear(a, {Format::kF32, 4, 12}), Error);
  EXPECT_THROW(ops.Attention(b, ops.StoreKv(a, a, KvKind::kGlobal, 8), 1), Error);
}

}  // namespace
}  // namespace culet
