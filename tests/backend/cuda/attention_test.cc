// Attention at depths where runs grow, and where there is no room to split them all.
#include <cmath>

#include "backend/operations/harness.h"

namespace culet {
namespace {

class Depths : public testing::Test {
 protected:
  static constexpr int kHeads = 2;
  static constexpr int kHeadDim = 32;
  static constexpr int kTokens = 251;
  static constexpr int kLength = 26000;  // Past two doublings of the runs.
  static constexpr int kChunk = 2000;

  // Position p has token p % kTokens. Only the wanted rows attend.
  std::unique_ptr<Backend> Filled(BackendOptions options) {
    ProgramBuilder ops(kEpsilon);
    const Value keys = k_.Read(ops);
    const Kv kv = ops.StoreKv(keys, v_.Read(ops), KvKind::kGlobal, kHeadDim);
    const Value out = ops.Attention(ops.SelectRows(q_.Read(ops)), kv, 1);
    options.max_rows = kChunk;
    options.max_positions = kLength;
    auto backend = MakeTestedBackend("cuda", std::move(ops).Finish(out), options);
    backend->Load({0, static_cast<int>(pages_.size())});
    std::iota(pages_.rbegin(), pages_.rend(), 0);
    for (int first = 0; first < kLength; first += kChunk) {
      Step step = {.page_tables = {{{}, pages_}}};
      for (int position = first; position < first + kChunk; ++position) Append(step, position);
      backend->Run(step);
    }
    return backend;
  }

  static void Append(Step& step, int position, int sequence = 0) {
    step.rows.push_back({position % kTokens, position, sequence, {{}, {0, position + 1}}});
  }

  // Each position as the last row of a sequence of its own, which are all on the same pages.
  Rows Attend(Backend& backend, const std::vector<int>& positions) {
    Step step;
    for (int i = 0; i < std::ssize(positions); ++i) {
      Append(step, positions[i], i);
      step.page_tables.push_back({{}, pages_});
      step.wanted.push_back(i);
    }
    backend.Run(step);
    Rows rows;
    for (const int i : step.wanted)
      rows.emplace_back(backend.Output(i).begin(), backend.Output(i).end());
    return rows;
  }

  void ExpectRight(const Row& out, int position, double tolerance) const {
    for (int head = 0; head < kHeads; ++head) {
      const float* query = q_[position % kTokens] + head * kHeadDim;
      std::vector<double> sums(kHeadDim);
      double total = 0;
      for (int token = 0; token < kTokens; ++token) {
        const int times = (position + kTokens - token) / kTokens;
        const double weight =
            times * std::exp(std::inner_product(query, query + kHeadDim, k_[token], 0.0));
        total += weight;
        for (int i = 0; i < kHeadDim; ++i) sums[i] += weight * v_[token][i];
      }
      for (int i = 0; i < kHeadDim; ++i) {
        ASSERT_NEAR(out[head * kHeadDim + i], sums[i] / total, tolerance) << position;
      }
    }
  }

 private:
  const Inputs q_{kTokens, kHeads* kHeadDim, 1, 0.35F};
  const Inputs k_{kTokens, kHeadDim, 2};
  const Inputs v_{kTokens, kHeadDim, 3};
  std::vector<PageId> pages_ = std::vector<PageId>(DivideUp(kLength, kPagePositions));
};

TEST_F(Depths, SplitWhollyPartlyOrNotAtAllGiveTheSameBits) {
  constexpr int kRows = 26;  // More than can each give a task to every run.
  std::vector<int> positions = {0, 8191, 8192, 24575, 24576};
  while (positions.size() < kRows) positions.push_back(kLength - 77 * std::ssize(positions));
  for (const auto& [precision, tolerance] :
       {std::pair{Precision::kFast, 4e-3}, {Precision::kExact, 2e-5}}) {
    BackendOptions options = {.precision = precision, .max_wanted = kRows, .max_sequences = kRows};
    const auto split = Filled(options);
    const Rows together = Attend(*split, positions);
    options.split_attention = false;
    const auto unsplit = Filled(options);
    for (int i = 0; i < 7; ++i) {
      ExpectRight(together[i], positions[i], tolerance);
      EXPECT_EQ(Attend(*split, {positions[i]}).front(), together[i]) << positions[i];
      EXPECT_EQ(Attend(*unsplit, {positions[i]}).front(), together[i]) << positions[i];
    }
  }
}

using Heads = EachBackend;
CULET_FOR_EACH_BACKEND(Heads);

TEST_P(Heads, OneThatFloat16CannotHoldPoisonsTheRowsThatSeeItAndNoOthers) {
  for (const bool in_key : {true, false}) {
    const Inputs q(20, 32, 1);
    Inputs k(20, 32, 2);
    Inputs v(20, 32, 3);
    (in_key ? k : v)[10][3] = -1e5F;
    const auto attend = [&](ProgramBuilder& ops) {
      const Value keys = k.Read(ops);
      const Kv kv = ops.StoreKv(keys, v.Read(ops), KvKind::kGlobal, 32);
      return ops.Attention(q.Read(ops), kv, 0.2F);
    };
    const Rows out = Run(attend, 20, {});
    for (int row = 0; row < 20; ++row) EXPECT_EQ(std::isnan(out[row][3]), row >= 10) << row;
  }
}

}  // namespace
}  // namespace culet
