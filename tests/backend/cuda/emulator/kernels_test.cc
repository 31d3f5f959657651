#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <random>
#include <set>

#include "backend/cuda/emulator/fixture.h"

namespace culet::cuda {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<int> Ascending(int count, int first = 0) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST_F(Emulator, RunsEveryThreadOfAGrid) {
  constexpr int kCount = 3 * 2 * 1024;
  void* const data = Upload(Ascending(kCount));
  Ok(Launch("Add", {data, data, 0, 7}, {{3, 2, 1}, {1024, 1, 1}}));
  EXPECT_EQ(Download(data, kCount), Ascending(kCount, 7));
}

TEST_F(Emulator, ShufflesBlocks) {
  void* const list = Upload(std::vector<int>(21));
  Ok(Launch("ListBlocks", {list}, Shape(20, 32)));
  const std::vector<int> order = Download(static_cast<int*>(list) + 1, 20);
  EXPECT_NE(order, Ascending(20));
  EXPECT_THAT(order, testing::UnorderedElementsAreArray(Ascending(20)));
}

TEST_F(Emulator, AMissingBarrierShowsOnBothSides) {
  constexpr int kBlocks = 32;
  void* const out = Allocate(kBlocks * 64 * sizeof(int));
  for (const int distance : {1, 32}) {
    for (const int without_barrier : {0, 1}) {
      Ok(Launch("Swap", {out, nullptr, without_barrier, distance}, Shape(kBlocks, 64, 256)));
      const std::vector<int> read = Download(out, kBlocks * 64);
      std::set<int> by_first_thread;
      for (int block = 0; block < kBlocks; ++block) by_first_thread.insert(read[block * 64]);
      EXPECT_EQ(by_first_thread, (without_barrier ? std::set{-1, distance} : std::set{distance}));
    }
  }
}

TEST_F(Emulator, AtomicAddGivesEachThreadItsOwnCount) {
  void* const out = Allocate(96 * sizeof(int));
  Ok(Launch("CountThreads", {out}, Shape(1, 96, 4)));
  EXPECT_THAT(Download(out, 96), testing::UnorderedElementsAreArray(Ascending(96)));
}

TEST_F(Emulator, CopiesLandOnlyWhenAwaited) {
  void* const out = Allocate(9 * sizeof(int));
  Ok(Launch("CopyInGroups", {out, Upload(Ascending(12, 10))}, Shape(1, 32, 48)));
  EXPECT_THAT(Download(out, 9), ElementsAre(-1, -1, -1, 10, -1, -1, 10, 14, -1));
}

TEST_F(Emulator, AReadBeforeTheWaitIsStaleOnlyAfterAnEarlyStart) {
  for (const bool early : {false, true}) {
    for (const int reads_first : {0, 1}) {
      void* const data = Upload(std::vector<int>(256));
      const api::LaunchConfig shape = early ? Early(Shape(4, 64)) : Shape(4, 64);
      for (int i = 0; i < 3; ++i) Ok(Launch("Add", {data, data, reads_first, 1}, shape));
      EXPECT_EQ(Download(data, 256) == std::vector(256, 3), !(early && reads_first));
    }
  }
}

TEST_F(Emulator, ThreadsMayWaitAtDifferentPlaces) {
  void* const data = Upload(std::vector<int>(64));
  Ok(Launch("Add", {data, data, 0, 100}, Shape(1, 64)));
  Ok(Launch("WaitUnevenly", {data, data}, Early(Shape(1, 64))));
  const std::vector<int> sums = Download(data, 64);
  for (int i = 0; i < 64; ++i) EXPECT_EQ(sums[i], 100 + (i ^ 1));
}

TEST_F(Emulator, ShufflesWithinEachWarp) {
  void* const out = Allocate(64 * sizeof(int));
  Ok(Launch("SumLanes", {out, nullptr, 0, 2}, Shape(1, 64)));
  const std::vector<int> sums = Download(out, 64);
  for (int i = 0; i < 64; ++i) EXPECT_EQ(sums[i], i < 32 ? 496 : 496 + 32 * 32);
}

TEST_F(Emulator, Transposes) {
  std::vector<uint16_t> tile(64);
  std::iota(tile.begin(), tile.end(), 1000);
  void* const data = Upload(tile);
  Ok(Launch("TransposeTile", {data, data}));
  const auto transposed = Download<uint16_t>(data, 64);
  for (int i = 0; i < 64; ++i) EXPECT_EQ(transposed[i], tile[i % 8 * 8 + i / 8]);
}

class Products : public Emulator, public testing::WithParamInterface<ProductKind> {
 protected:
  static bool IsOfBytes() { return GetParam() <= kBytes16; }

  // Floats are finite, and float16's include subnormal ones.
  static Operands RandomOperands() {
    std::mt19937 random(1);
    const auto word = [&]() -> unsigned {
      if (IsOfBytes()) return random();
      return GetParam() == kHalves ? random() & 0x8FFF8FFF : (random() & 0x81FF81FF) | 0x3E003E00;
    };
    Operands operands;
    for (auto& row : operands.a) std::ranges::generate(row, word);
    for (auto& column : operands.b) std::ranges::generate(column, word);
    for (auto& row : operands.addends) {
      std::ranges::generate(row, [&] { return random() % 100 * 1e-9F; });
    }
    return operands;
  }

  static double Element(const unsigned* words, int k) {
    if (IsOfBytes()) return static_cast<int8_t>(words[k / 4] >> k % 4 * 8);
    const unsigned bits = words[k / 2] >> k % 2 * 16 & 0xFFFF;
    if (GetParam() == kBf16s) return std::bit_cast<float>(bits << 16);
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = std::ldexp(fraction + (exponent ? 1024 : 0), std::max(exponent, 1) - 25);
    return bits >> 15 ? -size : size;
  }

  std::vector<float> Multiply(const Operands& operands) {
    void* const out = Allocate(128 * sizeof(float));
    Ok(Launch("Product", {out, Upload(std::vector{operands}), GetParam(), 1}));
    return Download<float>(out, 128);
  }
};

TEST_P(Products, EqualAPlainProduct) {
  const Operands operands = RandomOperands();
  const std::vector<float> results = Multiply(operands);
  for (int i = 0; i < 128; ++i) {
    double sum = IsOfBytes() ? 1000 : operands.addends[i / 8][i % 8], size = sum;
    for (int k = 0; k < (GetParam() == kBytes32 ? 32 : 16); ++k) {
      const double term = Element(operands.a[i / 8], k) * Element(operands.b[i % 8], k);
      sum += term;
      size += std::abs(term);
    }
    EXPECT_NEAR(results[i], sum, IsOfBytes() ? 0 : 1e-6 * size) << i;
  }
}

TEST_P(Products, KeepRowsAndColumnsApart) {
  Operands operands = RandomOperands();
  const std::vector<float> before = Multiply(operands);
  operands.a[11][2] = operands.b[5][1] = ~0U;
  const std::vector<float> after = Multiply(operands);
  for (int i = 0; i < 128; ++i) {
    if (i / 8 == 11 || i % 8 == 5) {
      EXPECT_EQ(std::isnan(after[i]), !IsOfBytes()) << i;
    } else {
      EXPECT_EQ(after[i], before[i]) << i;
    }
  }
}

TEST_P(Products, CanBeMadeWrong) {
  const std::vector<float> right = Multiply(RandomOperands());
  Set("WRONG", "1");
  EXPECT_NE(Multiply(RandomOperands()), right);
}

INSTANTIATE_TEST_SUITE_P(, Products, testing::Values(kBytes32, kBytes16, kHalves, kBf16s));

TEST_F(Emulator, ScalarFunctionsKeepTheirContracts) {
  struct Results {
    unsigned picked;
    float from_half;
    unsigned halves, bf16s;
    int rounded;
    float exp2, sqrt, fma, max;
  };
  const auto of = [&](auto x, decltype(x) y = 0, decltype(x) z = 0) {
    void* const out = Allocate(32 * sizeof(int));
    Ok(Launch("Scalars", {out, Upload(std::vector{x, y, z})}));
    return Download<Results>(out, 1)[0];
  };
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  EXPECT_EQ(of(0x33221100U, 0x77665544, 0x0572).picked, 0x00557722U);
  EXPECT_EQ(of(0x00008000U, 0, 0x1089).picked, 0x800000FFU);
  EXPECT_EQ(of(0x1234C100U).from_half, -2.5F);
  EXPECT_EQ(of(1 + 0x1p-11F, 1 + 0x3p-11F).halves, 0x3C023C00U);
  EXPECT_EQ(of(1e6F, kNan).halves, 0x7FFF7C00U);
  EXPECT_EQ(of(1 + 0x1p-8F, 1 + 0x3p-8F).bf16s, 0x3F823F80U);
  EXPECT_EQ(of(2.5F).rounded, 2);
  EXPECT_EQ(of(kNan).rounded, 0);
  EXPECT_EQ(of(3e9F).rounded, INT32_MAX);
  EXPECT_EQ(of(-3e9F).rounded, INT32_MIN);
  EXPECT_EQ(of(-126.0F).exp2, 0x1p-126F);
  EXPECT_EQ(of(-126.5F).exp2, 0);
  EXPECT_EQ(of(9.0F).sqrt, 3);
  EXPECT_EQ(of(1 + 0x1p-20F, 1 - 0x1p-20F, -1).fma, -0x1p-40F);
  EXPECT_EQ(of(-1.0F, 2).max, 2);
  EXPECT_TRUE(std::isnan(of(kNan, 1).max));
  EXPECT_TRUE(std::isnan(of(1.0F, kNan).max));
}

struct Consequence {
  Mistake mistake;
  api::Result code;
  const char* message;
};

void PrintTo(const Consequence& consequence, std::ostream* out) { *out << +consequence.mistake; }

class Mistakes : public Emulator, public testing::WithParamInterface<Consequence> {};

TEST_P(Mistakes, FailTheContextAtTheNextWait) {
  const auto [mistake, code, message] = GetParam();
  void* const data = Allocate(400);
  Ok(Launch("Misbehave", {data, nullptr, kNoMistake, 4}, Shape(2, 64, 36)));
  Ok(cuStreamSynchronize(stream_));
  Ok(Launch("Misbehave", {data, nullptr, mistake, 4}, Shape(2, 64, 36)));
  testing::internal::CaptureStderr();
  const api::Result result = cuStreamSynchronize(stream_);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::AllOf(HasSubstr("kernel Misbehave"), HasSubstr(message)));
  EXPECT_EQ(result, code);
  EXPECT_EQ(cuMemFree_v2(AddressOf(data)), code);

  TearDown();
  SetUp();
  void* const fresh = Upload(std::vector<int>(64));
  Ok(Launch("Add", {fresh, fresh, 0, 1}, Shape(1, 64)));
  EXPECT_THAT(Download(fresh, 64), Each(1));
}

constexpr Consequence kConsequences[] = {
    {kLaneSkipsBarrier, 719, "thread 5 is at its end"},
    {kWarpSkipsBarrier, 719, "thread 32 is at its end"},
    {kWarpsAtDifferentBarriers, 719, "thread 32 is at SyncBlock on line"},
    {kLanesAtDifferentShuffles, 719, "ShuffleXor on line"},
    {kNeverWaits, 719, "thread 40 ended without WaitForPrevious"},
    {kReadsPastShared, 700, "outside its memory"},
    {kWritesJustPastShared, 700, "past the end of shared memory"},
    {kReadsPastAllocation, 700, "outside its memory"},
    {kWritesJustPastAllocation, 700, "past the end of an allocation"},
    {kPrefetchesOutside, 700, "prefetched"},
    {kCopiesFromOutside, 700, "copied from outside"},
    {kCopiesToGlobal, 700, "outside shared memory"},
    {kAddsAtomicallyInGlobal, 700, "outside shared memory"},
    {kOverflowsStack, 700, "outside its memory"},
    {kMisalignedLoad, 716, "misaligned"},
    {kMisalignedStore, 716, "misaligned"},
    {kMisalignedPair, 716, "misaligned"},
    {kMisalignedCopy, 716, "misaligned"},
};
INSTANTIATE_TEST_SUITE_P(, Mistakes, testing::ValuesIn(kConsequences));

}  // namespace
}  // namespace culet::cuda
