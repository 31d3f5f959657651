#include <unistd.h>

#include <filesystem>

#include "backend/cpu/weights.h"
#include "backend/operations/harness.h"
#include "base/log.h"
#include "tensor/quantise.h"
#include "tensor/random_tensor.h"

namespace culet {
namespace {

namespace fs = std::filesystem;

using PackedCopies = EachBackend;
CULET_FOR_EACH_BACKEND(PackedCopies);

TEST_P(PackedCopies, AreMappedInPlaceOfTheSourceUntilItsIdentityChanges) {
  const fs::path folder = fs::path(testing::TempDir()) / ("packed" + std::to_string(getpid()));
  const Inputs x(3, 64, 1);
  Inputs weights(40, 64, 2);
  const Tensor weight{Format::kF32, 40, 64, reinterpret_cast<const std::byte*>(weights[0])};
  const auto linear = [&](ProgramBuilder& ops) { return ops.Linear(x.Read(ops), weight); };
  int notices = 0;
  SetLogSink([&](LogLevel, std::string_view) { ++notices; });

  const Rows before = Run(linear, 3, {.packed_copy = {folder, "first", 0}});
  weights[39][63] += 1;
  EXPECT_EQ(Run(linear, 3, {.packed_copy = {folder, "first", 0}}), before);
  EXPECT_EQ(notices, 1);
  const Rows after = Run(linear, 3, {});
  EXPECT_NE(after, before);
  EXPECT_EQ(Run(linear, 3, {.packed_copy = {folder, "second", 0}}), after);
  EXPECT_EQ(Run(linear, 3, {.packed_copy = {"/dev/null/unwritable", "second", 0}}), after);
  EXPECT_EQ(notices, 3);
  SetLogSink({});
  fs::remove_all(folder);
}

TEST(PackedWeights, AreMadeAndMappedInSlicesWithTheSameBytes) {
  const fs::path folder = fs::path(testing::TempDir()) / ("sliced" + std::to_string(getpid()));
  const auto source = RandomTensor(Format::kBf16, 1536, 1024, 1, 1);
  ThreadPool pool(1);
  const auto load = [&](Deadline deadline, const PackedCopy& copy) {
    cpu::Weights weights(16, /*fetch_across_pages=*/false);
    const cpu::PackedMatrix* matrix = weights.Add(source.view);
    int slices = 1;
    while (!weights.Load(pool, copy, deadline)) ++slices;
    return std::pair(std::string(reinterpret_cast<const char*>(matrix->data), matrix->bytes),
                     slices);
  };
  const std::string whole = load(kNoDeadline, {}).first;
  int saves = 0;
  SetLogSink([&](LogLevel, std::string_view) { ++saves; });
  for (const char* way : {"packed", "mapped"}) {
    const auto [bytes, slices] = load(Deadline::min(), {folder, "first", 0});
    EXPECT_TRUE(bytes == whole) << way;
    EXPECT_EQ(slices, 2) << way;
    EXPECT_EQ(saves, 1) << way;
  }
  SetLogSink({});
  fs::remove_all(folder);
}

// Copies on users' disks hold these bytes. If they change, so must a version.
TEST(PackedFormat, IsWhatItsVersionSays) {
  std::vector<std::byte> source(32 * 256 * 4);
  for (size_t i = 0; i < source.size(); ++i) source[i] = std::byte(i * 2654435761U >> 13);
  std::vector<std::byte> scale_bytes(32 * 16);
  for (size_t i = 0; i < scale_bytes.size(); ++i) scale_bytes[i] = std::byte(112 + i % 7);
  std::vector<Tensor> tensors;
  tensors.reserve(kFormatCount);
  for (int format = 0; format < static_cast<int>(Format::kMlxAffine); ++format) {
    tensors.push_back({static_cast<Format>(format), 32, 256, source.data()});
  }
  for (const int bits : {2, 3, 4, 5, 6, 8}) {
    tensors.push_back({Format::kMlxAffine,
                       32,
                       256,
                       source.data(),
                       {bits, 64, Format::kBf16, &source[100], &source[900]}});
  }
  for (const Format format :
       {Format::kMlxMxfp4, Format::kMlxNvfp4, Format::kMlxMxfp8, Format::kW4A16}) {
    Tensor tensor = RandomTensor(format, 32, 256, 1, 1, {4, 32}).view;
    tensor.data = source.data();
    tensor.mlx.scales = scale_bytes.data();
    tensors.push_back(tensor);
  }
  std::vector<float> floats(32 * 256);
  for (size_t i = 0; i < floats.size(); ++i) floats[i] = static_cast<float>(source[i]) / 128 - 1;
  for (const Format format : {Format::kQ4_0, Format::kQ6_K, Format::kQ8_0}) {
    tensors.push_back(QuantisedView(
        {Format::kF32, 32, 256, reinterpret_cast<const std::byte*>(floats.data())}, format));
  }
  uint64_t hash = 0xCBF29CE484222325;
  ThreadPool pool(1);
  for (const Tensor& tensor : tensors) {
    cpu::Weights weights(16, /*fetch_across_pages=*/false);
    const cpu::PackedMatrix* matrix = weights.AddPair(tensor, tensor).first;
    weights.Load(pool, {});
    for (size_t i = 0; i < weights.bytes(); ++i) {
      hash = (hash ^ static_cast<uint8_t>(matrix->data[i])) * 0x100000001B3;
    }
  }
  EXPECT_EQ(std::tuple(cpu::kPackedFormatVersion, kQuantiserVersion, hash),
            std::tuple(2, 1, uint64_t{11393480980636314905U}));
}

}  // namespace
}  // namespace culet
