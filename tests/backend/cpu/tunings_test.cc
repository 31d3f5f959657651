// Each maker's cores have their own route through a product. A machine picks one, but can run all.
#include <tuple>

#include "backend/cpu/isa.h"
#include "backend/cpu/products.h"
#include "backend/cpu/weights.h"
#include "backend/operations/harness.h"
#include "backend/operations/matrices.h"
#include "tensor/codes.h"

namespace culet {
namespace {

std::vector<std::string> IsasWithTunings() {
  std::vector<std::string> names = cpu::SupportedIsaNames();
  std::erase_if(names, [](const std::string& name) {
    return &cpu::KernelsFor(name, cpu::CoreMaker::kIntel) ==
           &cpu::KernelsFor(name, cpu::CoreMaker::kOther);
  });
  return names;
}

using Tunings = testing::TestWithParam<std::string>;
INSTANTIATE_TEST_SUITE_P(, Tunings, testing::ValuesIn(IsasWithTunings()),
                         [](const auto& test) { return test.param; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Tunings);  // Arm has none.

constexpr int kUnitRows = 96;    // Three units, so that one has no partner.
constexpr int kPanelCols = 512;  // The second panel is short, and may start inside a span.

// matrix . x, or with `up` their gated product, for all the rows of `x` in steps of `chunk`.
Row ProductOf(const cpu::KernelTable& kernels, const Tensor& matrix, const Tensor* up,
              const Inputs& x, int chunk) {
  ThreadPool pool(1);
  cpu::Weights weights(kernels.strip_rows, kernels.fetch_across_pages);
  cpu::Product product;
  if (up != nullptr) {
    std::tie(product.matrix, product.up) = weights.AddPair(matrix, *up);
  } else {
    product.matrix = weights.Add(matrix);
  }
  weights.Load(pool, {}, kNoDeadline);

  std::vector<cpu::ActivationBlock> blocks(x.values.size() / cpu::kBlock);
  kernels.quantize(x.values.data(), x.rows * x.width, blocks.data());
  Row out(static_cast<size_t>(x.rows) * kUnitRows);
  const auto rows_of = [&x](auto& all) {
    return cpu::RowSpan{reinterpret_cast<std::byte*>(all.data()),
                        all.size() * sizeof all[0] / x.rows};
  };
  cpu::ProductRunner runner(kernels, Precision::kFast, pool.threads());
  const Region scratch(runner.ThreadScratchBytes(*product.matrix));
  for (int first = 0; first < x.rows; first += chunk) {
    product.in.blocks = RowsFrom(rows_of(blocks), first);
    product.out.floats = RowsFrom(rows_of(out), first);
    product.tokens = std::min(chunk, x.rows - first);
    runner.Run({&product, 1}, pool, {scratch.data(), 0});
  }
  return out;
}

void ExpectOneResult(const std::string& isa, const Tensor& matrix, const Tensor* up,
                     const Inputs& x, std::initializer_list<int> chunks) {
  const cpu::KernelTable& other = cpu::KernelsFor(isa, cpu::CoreMaker::kOther);
  const cpu::KernelTable& intel = cpu::KernelsFor(isa, cpu::CoreMaker::kIntel);
  const Row alone = ProductOf(other, matrix, up, x, 1);
  for (const int chunk : chunks) {
    for (const cpu::KernelTable* kernels : {&other, &intel}) {
      ASSERT_EQ(ProductOf(*kernels, matrix, up, x, chunk), alone)
          << FormatName(matrix) << ", chunk " << chunk << (kernels == &intel ? ", Intel" : "");
    }
  }
}

TEST_P(Tunings, NoneChangesABitOfAnyFormat) {
  const Inputs x(26, kPanelCols, 1);
  for (const OwnedTensor& weight : EveryFormat(kUnitRows, kPanelCols)) {
    if (!HasCodes(weight.view.format)) continue;
    ExpectOneResult(GetParam(), weight.view, nullptr, x, {4, 7, 8, 25, 26});
  }
}

TEST_P(Tunings, AGateSharesPanelsOnlyWithAnUpOfItsOwnLayout) {
  const Inputs x(200, kPanelCols, 2);  // Two blocks of tokens.
  const OwnedTensor gate = RandomTensor(Format::kQ4_K, kUnitRows, kPanelCols, 0.1F, 1);
  for (const Format format : {Format::kQ4_K, Format::kQ4_1, Format::kQ6_K}) {
    const OwnedTensor up = RandomTensor(format, kUnitRows, kPanelCols, 0.1F, 2);
    ExpectOneResult(GetParam(), gate.view, &up.view, x, {200});
  }
}

}  // namespace
}  // namespace culet
