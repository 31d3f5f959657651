#include "tensor/tensor.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/mapped_file.h"
#include "tensor/half.h"
#include "tensor/quantise.h"
#include "tensor/random_tensor.h"
#include "tensor/read_row.h"

namespace culet {
namespace {

// Each value survives a round trip, and the points between neighbours go the right way.
void ExpectNearestEven(uint16_t infinity, float (*widen)(uint16_t), uint16_t (*narrow)(float)) {
  for (uint16_t half = 0; half < infinity; ++half) {
    const float value = widen(half);
    ASSERT_EQ(narrow(value), half);
    ASSERT_EQ(narrow(-value), half | 0x8000);
    const float step = half + 1 < infinity ? widen(half + 1) - value : value - widen(half - 1);
    const float middle = value + step / 2;
    ASSERT_EQ(narrow(middle), half + half % 2);
    ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), half);
    ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), half + 1);
  }
  EXPECT_EQ(narrow(std::numeric_limits<float>::max()), infinity);
  EXPECT_EQ(narrow(INFINITY), infinity);
  EXPECT_TRUE(std::isnan(widen(narrow(std::bit_cast<float>(0x7F800001U)))));
  EXPECT_TRUE(std::isnan(widen(narrow(std::bit_cast<float>(0xFFFFFFFFU)))));
}

TEST(Half, Float16RoundsToNearestEven) { ExpectNearestEven(0x7C00, F16ToFloat, FloatToF16); }

TEST(Half, Bfloat16RoundsToNearestEven) { ExpectNearestEven(0x7F80, Bf16ToFloat, FloatToBf16); }

std::vector<OwnedTensor> OneOfEachFormat(int64_t rows, float deviation, uint64_t seed) {
  constexpr int64_t kCols = 768;
  std::vector<OwnedTensor> tensors;
  tensors.reserve(kFormatCount);
  for (int i = 0; i < kFormatCount; ++i) {
    tensors.push_back(RandomTensor(static_cast<Format>(i), rows, kCols, deviation, seed));
  }
  for (const MlxGroups& mlx : {MlxGroups{2, 32, Format::kF32}, MlxGroups{3, 128, Format::kF16},
                               MlxGroups{5, 64}, MlxGroups{6, 32}, MlxGroups{8, 64}}) {
    tensors.push_back(RandomTensor(Format::kMlxAffine, rows, kCols, deviation, seed, mlx));
  }
  const OwnedTensor floats = RandomTensor(Format::kBf16, rows, kCols, deviation, seed);
  for (const Format format : {Format::kQ4_0, Format::kQ8_0, Format::kQ6_K}) {
    tensors.push_back({QuantisedView(floats.view, format), floats.storage});
  }
  return tensors;
}

std::vector<float> Row(const Tensor& tensor, int64_t row) {
  std::vector<float> values(tensor.cols);
  DecodeRow(tensor, row, 0, values);
  return values;
}

TEST(DecodeRow, ARangeThatCutsBlocksEqualsThatPartOfTheRow) {
  std::mt19937 random(1);
  for (const auto& [tensor, storage] : OneOfEachFormat(3, 1, 1)) {
    const std::vector<float> whole = Row(tensor, 2);
    for (int trial = 0; trial < 200; ++trial) {
      const auto first = static_cast<int64_t>(random() % whole.size());
      std::vector<float> part(random() % (whole.size() - first + 1));
      DecodeRow(tensor, 2, first, part);
      ASSERT_TRUE(std::equal(part.begin(), part.end(), whole.begin() + first))
          << FormatName(tensor) << ": " << part.size() << " from " << first;
    }
  }
}

TEST(DecodeRow, RefusesARangeOutsideTheTensor) {
  const OwnedTensor tensor = RandomTensor(Format::kQ4_0, 2, 64, 1, 1);
  std::vector<float> values(32);
  EXPECT_THROW(DecodeRow(tensor.view, 2, 0, values), Error);
  EXPECT_THROW(DecodeRow(tensor.view, -1, 0, values), Error);
  EXPECT_THROW(DecodeRow(tensor.view, 0, 33, values), Error);
  EXPECT_THROW(tensor.view.Rows(1, 2), Error);
}

TEST(Tensor, RowsViewTheSameValues) {
  for (const auto& [tensor, storage] : OneOfEachFormat(6, 1, 1)) {
    const Tensor part = tensor.Rows(3, 2);
    EXPECT_EQ(Row(part, 1), Row(tensor, 4)) << FormatName(tensor);
    EXPECT_EQ(part.TotalBytes() * 3, tensor.TotalBytes());
  }
}

TEST(Tensor, DropPagesLeavesHeapMemoryAlone) {
  const OwnedTensor tensor = RandomTensor(Format::kF32, 1, 65536, 1, 1);
  const std::vector<float> before = Row(tensor.view, 0);
  tensor.view.DropPages();
  EXPECT_EQ(Row(tensor.view, 0), before);
}

TEST(RandomTensor, HasZeroMeanAndTheDeviationAskedFor) {
  constexpr float kDeviation = 0.02F;
  for (const auto& [tensor, storage] : OneOfEachFormat(256, kDeviation, 1)) {
    double sum = 0;
    double squares = 0;
    for (int64_t row = 0; row < tensor.rows; ++row) {
      for (const double value : Row(tensor, row)) {
        sum += value;
        squares += value * value;
      }
    }
    const auto count = static_cast<double>(tensor.rows * tensor.cols);
    EXPECT_NEAR(sum / count / kDeviation, 0, 0.05) << FormatName(tensor);
    EXPECT_NEAR(std::sqrt(squares / count) / kDeviation, 1, 0.1) << FormatName(tensor);
  }
}

TEST(RandomTensor, DependsOnTheSeedAlone) {
  const auto first = OneOfEachFormat(1, 1, 7);
  const auto again = OneOfEachFormat(1, 1, 7);
  const auto other = OneOfEachFormat(1, 1, 8);
  for (size_t i = 0; i < first.size(); ++i) {
    EXPECT_EQ(Row(first[i].view, 0), Row(again[i].view, 0));
    EXPECT_NE(Row(first[i].view, 0), Row(other[i].view, 0));
  }
}

TEST(RandomTensor, RefusesRowsThatCutABlock) {
  EXPECT_THROW(RandomTensor(Format::kQ4_K, 1, 704, 1, 1), Error);
}

TEST(ReadRow, EqualsDecodeRowForAnyRangeOfAMappedTableAndGivesNanOnceItsFileIsCut) {
  const auto path =
      std::filesystem::path(testing::TempDir()) / ("table" + std::to_string(getpid()));
  for (const Format format : {Format::kF32, Format::kQ4_0, Format::kQ6_K, Format::kMlxAffine}) {
    const OwnedTensor source = RandomTensor(format, 3, 5120, 1, 1);
    const Tensor& held = source.view;
    const size_t data_bytes = 3 * held.RowBytes();
    const size_t scale_bytes = 3 * held.ScaleRowBytes();
    std::ofstream(path, std::ios::binary)
        .write(reinterpret_cast<const char*>(held.data), data_bytes)
        .write(reinterpret_cast<const char*>(held.mlx.scales), scale_bytes)
        .write(reinterpret_cast<const char*>(held.mlx.biases), scale_bytes);
    const MappedFile file(path);
    Tensor table = held;
    table.mapped = true;
    table.data = file.bytes().data();
    if (scale_bytes > 0) {
      table.mlx.scales = table.data + data_bytes;
      table.mlx.biases = table.mlx.scales + scale_bytes;
    }
    for (const auto& [first, count] : {std::pair{0, 5120}, {300, 8}, {250, 4500}, {5119, 1}}) {
      std::vector<float> expected(count);
      std::vector<float> actual(count);
      DecodeRow(held, 2, first, expected);
      ReadRow(table, 2, first, actual);
      EXPECT_EQ(actual, expected) << FormatName(format) << " from " << first;
    }
    std::filesystem::resize_file(path, 10);
    float value = 0;
    ReadRow(table, 2, 0, {&value, 1});
    EXPECT_TRUE(std::isnan(value));
  }
  std::filesystem::remove(path);
}

#ifdef __linux__
TEST(ExpectPages, BringsOnlyItsOwnRowsIntoThePageCache) {
  constexpr int kRows = 64;  // Of one page each.
  const int64_t page_bytes = sysconf(_SC_PAGESIZE);
  const auto path = std::filesystem::path(testing::TempDir()) / ("cold" + std::to_string(getpid()));
  std::ofstream(path, std::ios::binary) << std::string(kRows * page_bytes, 'x');
  const MappedFile file(path);
  const int descriptor = open(path.c_str(), O_RDONLY);
  fsync(descriptor);
  posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
  close(descriptor);
  std::filesystem::remove(path);
  const auto cached_rows = [&] {
    std::array<unsigned char, kRows> pages = {};
    mincore(const_cast<std::byte*>(file.bytes().data()), file.bytes().size(), pages.data());
    std::vector<int> rows;
    for (int row = 0; row < kRows; ++row) {
      if ((pages[row] & 1) != 0) rows.push_back(row);
    }
    return rows;
  };
  if (!cached_rows().empty()) GTEST_SKIP() << "this file system keeps its files in memory";

  Tensor table = {Format::kF32, kRows, page_bytes / 4, file.bytes().data()};
  table.mapped = true;
  table.Rows(20, 2).ExpectPages();
  table.Rows(kRows - 1, 1).ExpectPages();
  for (int wait = 0; wait < 3000 && cached_rows().size() < 3; ++wait) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_EQ(cached_rows(), (std::vector{20, 21, kRows - 1}));
}
#endif

}  // namespace
}  // namespace culet
