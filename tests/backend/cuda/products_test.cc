// What tests/backend/operations does not reach: each of a family's three kernels, rows of many
// segments or of part of a piece, and experts in groups of every size.
#include <gmock/gmock.h>

#include <set>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/tile_packer.h"
#include "backend/operations/harness.h"
#include "backend/operations/matrices.h"
#include "tensor/codes.h"

namespace culet {
namespace {

using Kernels = EachBackend;
CULET_FOR_EACH_BACKEND(Kernels);

std::set<std::string> ProductKernelsIn(const std::vector<ProfileEntry>& profile) {
  std::set<std::string> kinds;
  for (const ProfileEntry& entry : profile) {
    for (const char* kind : {"FewRows", "SomeRows", "ManyRows", "FloatRows"}) {
      if (entry.operation.find(kind) != std::string::npos) kinds.insert(kind);
    }
  }
  return kinds;
}

// The last segment is shorter than the others.
TEST_P(Kernels, AllOfAFamilyGiveTheSameBitsAndTheRightSums) {
  constexpr int kCols = 11 * 256;
  Inputs on_int8(100, kCols, 1);
  SnapToInt8(on_int8);
  const Inputs on_bf16 = SnappedToBf16(on_int8);
  for (const OwnedTensor& weight : EveryFormat(20, kCols)) {
    if (weight.view.format == Format::kF32) continue;
    const Inputs& x = HasCodes(weight.view.format) ? on_int8 : on_bf16;
    const auto linear = [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight.view); };
    const Rows many = Run(linear, x.rows, {.chunk = x.rows, .profile = true});
    EXPECT_THAT(ProductKernelsIn(profile_), testing::ElementsAre("ManyRows"));
    ExpectProducts(many, weight.view, x);
    const Rows fewer = Run(linear, 37, {.chunk = 30, .profile = true});
    EXPECT_THAT(ProductKernelsIn(profile_), testing::ElementsAre("FewRows", "SomeRows"));
    ASSERT_EQ(fewer, Rows(many.begin(), many.begin() + 37)) << FormatName(weight.view);
  }
}

// As the rows of 26B-A4B's experts do, and of Gemma 3 270M.
TEST_P(Kernels, ARowMayEndInAnyChunkOfAPiece) {
  for (const int cols : {32, 96, 640, 704}) {
    Inputs on_int8(100, cols, 2);
    SnapToInt8(on_int8);
    const Inputs on_bf16 = SnappedToBf16(on_int8);
    for (const Format format : {Format::kQ4_0, Format::kQ5_1, Format::kQ8_0, Format::kMlxNvfp4,
                                Format::kBf16, Format::kF32}) {
      const OwnedTensor weight = RandomTensor(format, 150, cols, 0.05F, 1);
      const Inputs& x = HasCodes(format) ? on_int8 : on_bf16;
      const auto linear = [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight.view); };
      const Rows many = Run(linear, x.rows, {.chunk = x.rows});
      ExpectProducts(many, weight.view, x);
      ASSERT_EQ(Run(linear, 13, {.chunk = 10}), Rows(many.begin(), many.begin() + 13));
    }
  }
}

TEST_P(Kernels, EveryFormatIsLookedUpAsTheHostDecodesIt) {
  for (const OwnedTensor& table : EveryFormat(19, 768)) {
    const auto look_up = [&](ProgramBuilder& ops) {
      return ops.Lookup(RowSet::kAll, table.view, 228, 300, 1);
    };
    const Rows rows = Run(look_up, 19, {});
    for (int token = 0; token < 19; ++token) {
      Row expected(300);
      DecodeRow(table.view, token, 228, expected);
      ASSERT_EQ(rows[token], expected) << FormatName(table.view) << ", row " << token;
    }
  }
}

// The CPU's packing sets the bar: codes of 2 and 3 bits widen to 4, MXFP4 grows by 6%, nvfp4 by
// 11%, mxfp8 becomes BF16, and nothing else grows by more than 3%.
TEST(Packing, NoFormatGrowsMoreThanOnTheCpu) {
  for (const int cols : {768, 2816, 5376}) {
    for (const OwnedTensor& weight : EveryFormat(32, cols)) {
      const Tensor& tensor = weight.view;
      ProgramBuilder ops(kEpsilon);
      const Value out = ops.Linear(ops.Input(RowSet::kAll, cols), tensor);
      const size_t on_cpu = MakeCpuBackend(std::move(ops).Finish(out), {})->Measure().weight_bytes;
      EXPECT_LE(2 * cuda::CodingOf(tensor, /*rounds=*/false).TileBytes(cols), on_cpu)
          << FormatName(tensor);
    }
  }
  // Where a row is no whole number of pieces, only the last one's header is larger than it need be.
  for (const int cols : {704, 2112}) {
    const Tensor tensor = {Format::kQ4_0, 16, cols};
    EXPECT_LE(cuda::CodingOf(tensor, false).TileBytes(cols), 1.011 * tensor.TotalBytes());
  }
}

TEST_P(Kernels, ProductsOfOneInputAreOneLaunchAndKeepTheirOwnColumns) {
  const Inputs x(5, 64, 1);
  const OwnedTensor a = RandomTensor(Format::kQ8_0, 20, 64, 0.1F, 1);
  const OwnedTensor b = RandomTensor(Format::kQ8_0, 20, 64, 0.1F, 2);
  const auto write = [&](bool shares) {
    return [&, shares](ProgramBuilder& ops) {
      const Value in = x.Read(ops);
      const Value first = ops.Linear(in, a.view);
      const Value second = ops.Clamp(ops.Linear(shares ? in : x.Read(ops), b.view), {-0.1F, 0.2F});
      return ops.Add(first, second);
    };
  };
  const Rows together = Run(write(true), x.rows, {.profile = true});
  EXPECT_THAT(profile_, testing::Contains(testing::Field(&ProfileEntry::operation,
                                                         testing::HasSubstr("Q8_0 64x64"))));
  EXPECT_EQ(together, Run(write(false), x.rows, {}));
}

TEST_P(Kernels, ExpertsGiveTheSameBitsInGroupsOfAnySize) {
  constexpr int kExperts = 12;
  const Inputs x(90, 288, 8);
  Inputs scores(90, kExperts, 9);
  for (int row = 0; row < 70; ++row) scores[row][5] = 9;  // More rows than two groups hold.
  scores[71][0] = -INFINITY;
  for (const auto& [gate, up] : {std::pair{Format::kQ4_0, Format::kQ4_0},
                                 {Format::kQ5_1, Format::kBf16},
                                 {Format::kF32, Format::kQ8_0}}) {
    std::vector<OwnedTensor> storage;
    std::vector<op::Expert> experts;
    for (int e = 0; e < kExperts; ++e) {
      const auto matrix = [&](Format format, int rows, int cols) {
        return storage.emplace_back(RandomTensor(format, rows, cols, 0.06F, storage.size())).view;
      };
      experts.push_back({matrix(gate, 96, 288), matrix(up, 96, 288), matrix(up, 288, 96), 1});
    }
    const auto routed = [&](ProgramBuilder& ops) {
      const Value in = x.Read(ops);
      return ops.RoutedExperts(in, scores.Read(ops), experts, 3);
    };
    const Rows all = Run(routed, x.rows, {.chunk = x.rows});
    const Rows few = Run(routed, x.rows, {.chunk = 11});
    const Rows exact = Run(routed, x.rows, {.precision = Precision::kExact, .chunk = x.rows});
    EXPECT_TRUE(std::isnan(all[71][0])) << "a score that is not finite";
    for (int row = 0; row < x.rows; ++row) {
      if (row == 71) continue;
      ASSERT_EQ(few[row], all[row]) << row;
      double error = 0;
      double energy = 0;
      for (int i = 0; i < x.width; ++i) {
        error += std::pow(all[row][i] - exact[row][i], 2);
        energy += std::pow(exact[row][i], 2);
      }
      // int8 costs the gate and the up matrix 0.55% each, and their more peaked product 1%.
      ASSERT_LT(std::sqrt(error / energy), 0.02) << row;
    }
  }
}

}  // namespace
}  // namespace culet
