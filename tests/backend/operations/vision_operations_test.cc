#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

#include "backend/operations/harness.h"

namespace culet {
namespace {

using VisionOperations = EachBackend;
CULET_FOR_EACH_BACKEND(VisionOperations);

// Two heads, whose scores have a deviation of `sharpness`.
struct Patches {
  Patches(int count, int size, float sharpness = 2)
      : head_dim(size),
        q(count, 2 * size, 1, sharpness / std::sqrt(static_cast<float>(size))),
        k(count, 2 * size, 2),
        v(count, 2 * size, 3) {}

  Value operator()(ProgramBuilder& ops) const {
    return ops.MutualAttention(q.Read(ops), k.Read(ops), v.Read(ops), head_dim);
  }

  void Check(const Rows& outputs, double tolerance) const {
    for (int row = q.rows - 1; row >= 0; row -= row > 17 ? 13 : 1) {
      for (const int first : {0, head_dim}) {
        const float* query = q[row] + first;
        std::vector<double> sums(head_dim);
        double total = 0;
        for (int j = 0; j < k.rows; ++j) {
          const double weight =
              std::exp(std::inner_product(query, query + head_dim, k[j] + first, 0.0));
          total += weight;
          for (int i = 0; i < head_dim; ++i) sums[i] += weight * v[j][first + i];
        }
        for (int i = 0; i < head_dim; ++i) {
          ASSERT_NEAR(outputs[row][first + i], sums[i] / total, tolerance)
              << "row " << row << " of " << q.rows << ", size " << head_dim;
        }
      }
    }
  }

  int head_dim;
  Inputs q, k, v;
};

// Values are up to 4.5 in size. `fast` rounds them to one part in 5,400 of that, and the weights to
// one in 16,000.
constexpr double kExactPatchTolerance = 2e-5;
constexpr double kFastPatchTolerance = 4e-3;

TEST_P(VisionOperations, PatchesAttendToOneAnotherAtEverySize) {
  for (const auto& [count, head_dim] : {std::pair{1, 64}, {9, 2}, {96, 22}, {97, 72}, {201, 64}}) {
    const Patches patches(count, head_dim);
    patches.Check(RunWhole(patches, count, {.precision = Precision::kExact}), kExactPatchTolerance);
    patches.Check(RunWhole(patches, count), kFastPatchTolerance);
  }
  EXPECT_EQ(stops_, OnGpu() ? 0 : 5) << "three phases of two slices";
}

TEST_P(VisionOperations, ScoresFarApartNeitherOverflowNorVanish) {
  const Patches patches(200, 24, 40);  // Their exponentials are beyond float32.
  // An error in a score grows with the score.
  patches.Check(RunWhole(patches, 200, {.precision = Precision::kExact}),
                20 * kExactPatchTolerance);
  patches.Check(RunWhole(patches, 200), 20 * kFastPatchTolerance);
}

TEST_P(VisionOperations, AFlatPictureGivesTheLargestIntegerSumsWithoutOverflow) {
  Patches patches(192, 72);
  std::ranges::fill(patches.q.values, 0.1F);
  std::ranges::fill(patches.k.values, 1.0F);
  std::ranges::fill(patches.v.values, -3.0F);
  std::fill_n(patches.k[0], 144, -1.0F);
  std::fill_n(patches.v[0], 144, 3.0F);
  patches.Check(RunWhole(patches, 192), kFastPatchTolerance);
}

TEST_P(VisionOperations, ANanInAPatchIsNeverLost) {
  for (const Precision precision : {Precision::kFast, Precision::kExact}) {
    for (Inputs Patches::* part : {&Patches::q, &Patches::k, &Patches::v}) {
      Patches patches(100, 8);
      (patches.*part)[98][3] = NAN;
      const Rows out = Run(patches, 100, {.precision = precision, .chunk = 100});
      for (int row = 0; row < 100; ++row) {
        ASSERT_EQ(std::isnan(out[row][3]), part != &Patches::q || row == 98) << row;
        ASSERT_FALSE(std::isnan(out[row][8])) << "the other head of row " << row;
      }
    }
  }
}

TEST_P(VisionOperations, AHeadsFirstHalfTurnsByXAndItsSecondByY) {
  constexpr int kPairs = 18;  // Of the large tower's heads of 72.
  const Inputs x(40, 2 * 4 * kPairs, 1);
  const Rope rope{.head_dim = 2 * kPairs, .pairs = kPairs, .theta = 100, .axes = 2};
  const Rows out = RunWhole([&](auto& ops) { return ops.Rotate(x.Read(ops), rope); }, x.rows);
  for (int row = 0; row < x.rows; ++row) {
    for (int half = 0; half < 4; ++half) {
      const int place = half % 2 == 0 ? row % kPatchColumns : row / kPatchColumns;
      for (int i = 0, low = half * 2 * kPairs; i < kPairs; ++i, ++low) {
        const double angle = place * std::pow(100, -1.0 * i / kPairs);
        const double u = x[row][low];
        const double v = x[row][low + kPairs];
        ASSERT_NEAR(out[row][low], u * std::cos(angle) - v * std::sin(angle), 1e-6);
        ASSERT_NEAR(out[row][low + kPairs], v * std::cos(angle) + u * std::sin(angle), 1e-6);
      }
    }
  }
}

TEST_P(VisionOperations, PositionTablesAreReadByColumnAndByRow) {
  const Inputs table(kPatchColumns, 5, 1);
  for (const LookupKey key : {LookupKey::kX, LookupKey::kY}) {
    const Rows out = RunWhole(
        [&](auto& ops) { return ops.Lookup(RowSet::kAll, table.View(), 0, 5, 1, key); }, 30);
    for (int row = 0; row < 30; ++row) {
      const float* entry = table[key == LookupKey::kX ? row % kPatchColumns : row / kPatchColumns];
      ASSERT_EQ(out[row], Row(entry, entry + 5));
    }
  }
}

TEST_P(VisionOperations, ALayerNormTakesTheMeanFromEachRunAndIsThenShifted) {
  for (const int width : {3, 128, 6912}) {
    Inputs x(2, 2 * width, 1, 3e-3F);  // Small enough for epsilon to count.
    for (float& value : x.values) value += 0.5F;
    const Inputs gain(1, width, 2);
    const Inputs shift(1, width, 3);
    const auto norm = [&](ProgramBuilder& ops) {
      return ops.Affine(ops.LayerNorm(x.Read(ops), gain.values, 1e-5F), shift.values, {2});
    };
    const Row out = RunWhole(norm, 2).back();
    for (const int first : {0, width}) {
      const float* run = x[1] + first;
      const double mean = std::accumulate(run, run + width, 0.0) / width;
      double variance = 0;
      for (int i = 0; i < width; ++i) variance += std::pow(run[i] - mean, 2) / width;
      for (int i = 0; i < width; ++i) {
        const double normed = (run[i] - mean) / std::sqrt(variance + 1e-5);
        // The mean is rounded by 3e-8, which the norm magnifies 300 times.
        ASSERT_NEAR(out[first + i], (normed * gain[0][i] + shift[0][i]) * 2, 1e-4);
      }
    }
  }
}

TEST_P(VisionOperations, AClampHoldsInfinityAndKeepsNan) {
  Inputs x(1, 5, 1);
  x.values = {-INFINITY, -0.5F, 3, INFINITY, NAN};
  const Row out = Run([&](auto& ops) { return ops.Clamp(x.Read(ops), {-1, 2}); }, 1, {}).front();
  EXPECT_EQ(Row(out.begin(), out.end() - 1), (Row{-1, -0.5F, 2, 2}));
  EXPECT_TRUE(std::isnan(out.back()));
}

TEST_P(VisionOperations, PoolingSumsAdjacentRowsBeyondTheRangeOfFloat16) {
  const Inputs x(200 * 9, 37, 1, 1e5F);
  const auto pool = [&](ProgramBuilder& ops) { return ops.PoolRows(x.Read(ops), 9, 3); };
  const Rows out = RunWhole(pool, x.rows, {.pooled = 9});
  ASSERT_EQ(out.size(), 200U);
  for (int token = 0; token < 200; ++token) {
    for (int i = 0; i < x.width; ++i) {
      double sum = 0;
      for (int row = 0; row < 9; ++row) sum += x[9 * token + row][i];
      ASSERT_NEAR(out[token][i], 3 * sum, 1);
    }
  }
}

TEST_P(VisionOperations, AClippedGatedProductEqualsItsParts) {
  const Inputs x(200, 48, 1);
  const Inputs gate(80, 48, 2, 0.2F);  // 80 is no whole number of blocks, as 4304 is not.
  const Inputs up(80, 48, 3, 0.2F);
  const Inputs down(20, 80, 4);
  const Bounds on_gate{-1, 1.5F};
  const Bounds on_up{-2, 1};
  const Bounds on_product{-1, 0.7F};
  const auto fused = [&](ProgramBuilder& ops) {
    const op::GatedLinear gated{x.Read(ops), gate.View(), up.View(), true,
                                on_gate,     on_up,       on_product};
    return ops.Linear(ops.GatedLinear(gated), down.View(), true);
  };
  const auto apart = [&](ProgramBuilder& ops) {
    const Value in = x.Read(ops);
    const Value gated = ops.Clamp(ops.Linear(in, gate.View(), true), on_gate);
    const Value lifted = ops.Clamp(ops.Linear(in, up.View(), true), on_up);
    return ops.Linear(ops.Clamp(ops.GeluGate(gated, lifted), on_product), down.View(), true);
  };
  for (const Precision precision : {Precision::kFast, Precision::kExact}) {
    EXPECT_EQ(RunWhole(fused, x.rows, {.precision = precision}),
              Run(apart, x.rows, {.precision = precision, .chunk = 7}));
  }
}

// Products whose weights `fast` may round.
class RoundedProducts : public EachBackend {
 protected:
  static auto Rounded(const Inputs& x, const Inputs& weight) {
    return [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight.View(), true); };
  }

  static double Exactly(const Inputs& x, int token, const Inputs& weight, int row) {
    return std::inner_product(x[token], x[token] + x.width, weight[row], 0.0);
  }
};
CULET_FOR_EACH_BACKEND(RoundedProducts);

TEST_P(RoundedProducts, LoseUnderOneInAHundredAtAnyShapeAndOnlyAtFast) {
  for (const int cols : {48, 768, 1000}) {
    const Inputs x(30, cols, 1);
    const Inputs weight(70, cols, 2, 0.03F);
    const Rows fast = RunWhole(Rounded(x, weight), x.rows);
    const Rows exact = RunWhole(Rounded(x, weight), x.rows, {.precision = Precision::kExact});
    EXPECT_EQ(Run(Rounded(x, weight), x.rows, {.chunk = 1}), fast);
    double squares = 0;
    double squared_error = 0;
    for (int token = 0; token < x.rows; ++token) {
      for (int row = 0; row < weight.rows; ++row) {
        const double expected = Exactly(x, token, weight, row);
        ASSERT_NEAR(exact[token][row], expected, 1e-5);
        squares += expected * expected;
        squared_error += std::pow(fast[token][row] - expected, 2);
      }
    }
    // Normal weights lose up to 0.8%, and normal activations 0.55%.
    EXPECT_LT(std::sqrt(squared_error / squares), 0.01) << cols;
  }
}

TEST_P(RoundedProducts, ActivationsThatAgreeWithEveryWeightsSignOverflowNothing) {
  Inputs weight(64, 64, 1);
  for (int col = 0; col < 64; ++col) {
    weight[0][col] = 1;
    weight[1][col] = col % 2 == 0 ? 1 : -1;
    weight[2][col] = col % 16 < 2 ? 1 : 0;
    weight[3][col] = col % 16 < 2 ? weight[1][col] : 0;
    weight[4][col] = col % 16 == 5 ? -1 : 0;
  }
  Inputs x(128, 64, 2);
  for (int token = 0; token < x.rows; ++token) {
    for (int col = 0; col < 64; ++col) {
      x[token][col] = (weight[token / 2][col] < 0) == (token % 2 == 0) ? -1 : 1;
    }
  }
  const Rows out = RunWhole(Rounded(x, weight), x.rows);
  for (int token = 0; token < x.rows; ++token) {
    const double expected = Exactly(x, token, weight, token / 2);
    ASSERT_NEAR(out[token][token / 2], expected, 0.01 * std::abs(expected)) << token;
  }
}

TEST_P(RoundedProducts, AnOutlyingWeightCostsOnlyItsOwnBlock) {
  Inputs x(1, 96, 1);
  std::fill_n(x[0], 32, 0.0F);
  Inputs weight(32, 96, 2);
  for (int row = 0; row < 32; ++row) weight[row][row] = 2000;
  const Row out = RunWhole(Rounded(x, weight), 1).front();
  // Four deviations of an error of 1% in a sum of 64 terms.
  for (int row = 0; row < 32; ++row) ASSERT_NEAR(out[row], Exactly(x, 0, weight, row), 0.32);
}

TEST_P(RoundedProducts, ZerosStayZeroAndWhatIsNotFinitePoisonsItsRow) {
  Inputs x(2, 64, 1);
  x[1][9] = NAN;
  Inputs weight(4, 64, 2);
  std::fill_n(weight[0], 64, 0.0F);
  weight[1][35] = NAN;
  weight[2][6] = -INFINITY;
  const Rows out = Run(Rounded(x, weight), 2, {});
  EXPECT_EQ(out[0][0], 0);
  EXPECT_FALSE(std::isfinite(out[0][1]));
  EXPECT_FALSE(std::isfinite(out[0][2]));
  EXPECT_TRUE(std::isfinite(out[0][3]));
  for (const float value : out[1]) EXPECT_TRUE(std::isnan(value));
}

}  // namespace
}  // namespace culet
